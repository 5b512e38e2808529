"""One module for each suite: a docstring, whose first line is the heading, and `run()`."""
