"""URLs. fsspec reaches them and does any retrying, and is imported only for a URL.

A URL may hold credentials, as `storage_options` do. So only `shown` URLs go into messages and
states, and what a client says of a failure is cleaned before it is passed on.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, TypeVar

from batcher.errors import DataError

T = TypeVar("T")
Options = Mapping[str, Any] | None

REQUESTS_AT_ONCE = 16

_URL = re.compile(r"([a-z][\w+.-]*::)*[a-z][\w+.-]+://", re.IGNORECASE)
# A password may have been pasted with a slash in it.
_USER = re.compile(r"(?<=://)([^/\s:\[]*:(?!\d+/)[^\s?]*|[^/\s]*)@")
# Outside the web, a question mark is part of a glob unless a `name=` follows it.
_QUERY = re.compile(r"""(https?://[^\s?'"]*)\?[^\s'"]*|\?[^\s'"/]*=[^\s'"]*""")


class FetchError(DataError, OSError):
    """A request has failed, which says nothing of the file's content."""


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path)) and not os.path.exists(path)


def shown(path: str) -> str:
    """A path as it is, or a URL without its user, password and query."""
    return without_credentials(path) if is_url(path) else path


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text))


def cleaned(error: BaseException, options: Options) -> str:
    """The type and words of a client's error, less credentials and the values in `options`."""
    text = without_credentials(f"{type(error).__name__}: {error}")
    # An endpoint is no secret, and shows that it was mistyped.
    for secret in sorted(filterfalse(_URL.match, _texts_in(options)), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", text)
    return text


def check_options(options: Any) -> Options:
    if not isinstance(options, Mapping | None):  # The value is not shown, since it may be a key.
        raise TypeError(f"storage_options must be a dict, got {type(options).__name__}")
    return dict(options) if options else None


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split()
    elif isinstance(value, Mapping | tuple | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(each)


@dataclass(frozen=True, repr=False)
class Url:
    """A file, a folder or a glob, with what it takes to reach it."""

    text: str
    options: Options = field(compare=False)

    def __repr__(self) -> str:
        return without_credentials(self.text)

    def ask(self, request: Callable[[Any, str], T]) -> T:
        """`request(file system, path)`. fsspec keeps one file system for each process."""
        try:
            from fsspec.core import url_to_fs
        except ImportError as error:
            raise ImportError(
                "reading URLs needs fsspec: pip install fsspec, "
                "or pip install 'numpy-batcher[remote]'"
            ) from error
        try:
            return request(*url_to_fs(self.text, **(self.options or {})))
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Each client has errors of its own.
            failure = self._failure(error)
        raise failure  # Out here it has no context, which would hold the client's own words.

    def _failure(self, error: BaseException) -> OSError:
        if isinstance(error, FileNotFoundError):
            # fsspec reports any failure of a web server as a missing file, with the real cause.
            cause = error.__cause__ if self.text.startswith("http") else None
            if cause is None or getattr(cause, "status", None) in (404, 410):
                return FileNotFoundError(f"{self} does not exist")
            error = cause
        return FetchError(
            f"{self} cannot be read ({cleaned(error, self.options)}); check the URL, "
            "storage_options and the connection. A loop can go on from a state that is saved now"
        )

    def read_bytes(self) -> bytes:
        return bytes(self.ask(lambda system, path: system.cat_file(path)))

    def is_folder(self) -> bool:
        # `isdir` would download a file from a web server, to look for links in it.
        return bool(self.ask(lambda system, path: system.info(path)["type"] == "directory"))

    def matches(self) -> list[str]:
        """This URL if it exists, and otherwise the sorted URLs of the files that it matches."""

        def find(system: Any, path: str) -> list[str]:
            found = system.glob(path, detail=True)
            return [self._with_path(path, each) for each in _files_among(found)]

        self.ask(lambda system, _: system.invalidate_cache())
        try:
            self.ask(lambda system, path: system.info(path))
        except FileNotFoundError:
            return self.ask(find)
        return [self.text]

    def names_below(self) -> list[str]:
        """The sorted paths of all the files in this folder, from it on."""

        def find(system: Any, path: str) -> list[str]:
            system.invalidate_cache()
            files = _files_among(system.find(path, detail=True))
            return [each.removeprefix(path).lstrip("/") for each in files]

        return self.ask(find)

    def below(self, name: str) -> Url:
        before, own, after = self._links()
        return Url(f"{before}{own.rstrip('/')}/{name}{after}", self.options)

    def _with_path(self, old: str, new: str) -> str:
        """This URL with another path, where a file system calls its own `old`."""
        before, own, after = self._links()
        start, found, _ = own.rpartition(old.lstrip("/"))
        if not found:  # The file system has made the path absolute.
            return f"{before}{own.partition('://')[0]}://{new}{after}"
        return f"{before}{start}{new.lstrip('/')}{after}"

    def _links(self) -> tuple[str, str, str]:
        """The link that has the path in a chain such as `zip://a.csv::s3://b.zip`, and the rest."""
        found = re.fullmatch(r"((?:[\w+.-]+::)*)(.*?)(::[\w+.-]+:.*)?", self.text, re.DOTALL)
        assert found is not None
        return found[1], found[2], found[3] or ""


def _files_among(listing: Mapping[str, Any]) -> list[str]:
    """A bucket may mark a folder by an empty object whose name ends in a slash."""
    files = (path for path, entry in listing.items() if entry["type"] != "directory")
    return sorted(path for path in files if not path.endswith("/"))
