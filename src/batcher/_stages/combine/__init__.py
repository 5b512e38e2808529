"""The stages that make one dataset of several."""
