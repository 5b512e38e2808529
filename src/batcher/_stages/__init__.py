"""Stages: each is immutable, and turns its parent's lazy blocks into its own."""
