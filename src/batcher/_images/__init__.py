"""What `map_images` does to images: its `steps`, which a `pipeline` joins into one transform."""
