"""WebDataset archives: `members` reads one with `tarfile`, and `reader` makes rows of its files."""

from batcher._io.tar.reader import TarReader

__all__ = ["TarReader"]
