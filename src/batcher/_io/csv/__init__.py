"""Delimited text, such as CSV.

`reader` drives the other modules, in this order:

- `opening` reads the start of a file, from which `delimiter` and `header` work out its layout.
- `rows` cuts the text into whole rows, and has pyarrow split them into cells.
- `inference` chooses the type of each column, and `conversion` makes arrays of that type.

They share `cells`, which defines the types, `spelling`, which recognizes how a file writes its
values, and `grid`, which holds a sample of cells.
"""
