"""TFRecord files, as bytes or as the features of Examples."""
