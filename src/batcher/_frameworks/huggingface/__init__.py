"""The loaders behind `batcher.huggingface`."""
