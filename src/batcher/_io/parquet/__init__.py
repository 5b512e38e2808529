"""Parquet files, which pyarrow decodes and this package checks."""
