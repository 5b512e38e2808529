"""Delimited text, such as CSV. `reader` drives the other modules.

`rows` cuts the text into cells, whose forms `spelling` defines. `delimiter` and `header` find the
layout, `inference` chooses the type of each column, and `conversion` parses it.
"""
