"""JSON Lines: one object for each row.

`passages` cuts a file between rows, `parsing` makes Arrow arrays of each passage, and `reader`
gives the passages the same columns and types.
"""
