"""What a dataset does for Lightning, Keras and Hugging Face, which read ahead of a step."""
