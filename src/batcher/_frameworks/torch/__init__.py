"""The engine behind `batcher.torch.DataLoader`."""
