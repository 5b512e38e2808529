"""Readers: each turns files into columns, whole or block by block, and knows nothing of order."""
