"""Parquet files, which pyarrow decodes and this package checks.

A file is a series of row groups. A row group has one column chunk for each column, and a column
chunk is a series of pages. The footer, at the end of the file, describes the groups and chunks.
"""
