"""`map_images`: the stage, the `tickets` of its rows, and `moving` it before a batch."""
