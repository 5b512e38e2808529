"""The stages that choose which elements come, and in which order."""
