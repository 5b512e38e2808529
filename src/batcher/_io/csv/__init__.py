"""Delimited text, such as CSV.

`reader` drives the other modules. `rows` cuts the text into rows and cells, and `layout` finds the
delimiter and the header. `inference` chooses the type of each column, and `conversion` parses its
cells. All that they know about a cell is its form, which `spelling` defines.
"""
