"""pyarrow, or the command that installs it."""

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as pa_csv
except ImportError as error:
    raise ImportError(
        "reading CSV and Parquet needs pyarrow: pip install pyarrow, "
        "or pip install 'numpy-batcher[tables]'"
    ) from error

__all__ = ["pa", "pa_csv", "pc"]
