"""Notes on errors, which keep their type and `args`."""

from contextlib import suppress


def add_note(error: BaseException, note: str) -> None:
    # Python 3.10 has no `add_note`, and a frozen exception takes no attribute.
    with suppress(AttributeError):
        notes = getattr(error, "__notes__", [])
        if note not in notes:
            error.__notes__ = [*notes, note]
