"""Stages: each turns the lazy blocks of its parents into blocks of its own."""
