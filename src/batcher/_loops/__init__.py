"""Loops over a dataset: starting them, counting their epochs, and saving where they stand."""
