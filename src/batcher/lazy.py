"""`Lazy`: a column that stays in its file until its rows are due."""

from __future__ import annotations

from typing import Any

import numpy as np

from batcher._io.arrays import store_of
from batcher.errors import DataError

__all__ = ["Lazy"]


class Lazy:
    """A column that stays in its file, and is read in chunks as the loop needs its rows.

    Shuffle it with `block_size`, so that chunks are not read again for each row. It is pickled by
    reference, and must stay open and unchanged while it is in use.

    Parameters
    ----------
    array
        Anything with ``shape``, ``dtype`` and slices along its first axis, such as an array of
        h5py, Zarr, xarray or dask. Its `chunks`, if it has them, are the units in which it is read.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Batcher, Lazy
    >>> X = np.zeros((1000, 8))  # or h5py.File("data.h5")["X"]
    >>> Batcher(Lazy(X), 32, shuffle=True, seed=0, block_size=100).peek().shape
    (32, 8)
    """

    def __init__(self, array: Any) -> None:
        self._store = store_of(array.array if isinstance(array, Lazy) else array)

    @property
    def array(self) -> Any:
        """The array that the rows are read from.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import Lazy
        >>> X = np.zeros((1000, 8))
        >>> Lazy(X).array is X
        True
        """
        return self._store.array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array, with the number of rows first.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import Lazy
        >>> Lazy(np.zeros((1000, 8))).shape
        (1000, 8)
        """
        return self._store.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the rows.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import Lazy
        >>> Lazy(np.zeros((1000, 8), "float32")).dtype
        dtype('float32')
        """
        return self._store.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __copy__(self) -> Lazy:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        store = self._store
        return type(self), (store.reference,), (store.shape, store.dtype, store.version)

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        (shape, dtype, version), store = pickled, self._store
        if (shape, dtype) != (store.shape, store.dtype) or version not in (None, store.version):
            raise DataError(
                f"{store.name} has changed since it was pickled; make the dataset again"
            )

    def __repr__(self) -> str:
        return f"<Lazy {self.dtype}{list(self.shape)}, {self._store.name}>"
