"""One module for each way to feed a shuffled epoch: `batches(features, labels, batch_size)`."""
