"""Columns: the kinds of rows, and how the core collates the rows of each into a batch."""
