"""Columns: each kind knows its length, and how the core collates its rows into a batch."""
