"""Delimited text: finding its layout, cutting it into rows, and typing its cells."""
