"""The tables that `from_table` takes. `libraries` makes a `Frame` of each, for the others."""
