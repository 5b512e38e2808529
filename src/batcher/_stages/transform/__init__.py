"""The stages that turn each element into exactly one other."""
