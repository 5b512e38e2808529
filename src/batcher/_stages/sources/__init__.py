"""The stages that start a chain, or that start it again from files or a cache."""
