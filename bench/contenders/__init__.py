"""One module for each way to feed a shuffled epoch.

A module has a `NAME`, a `KIND` ("ours", "hand loop" or "loader") and a function
`batches(features, labels, batch_size)`, which is timed. If a peer must convert the data or build
a graph once for all epochs, `prepare` takes those arguments, and `batches` takes its result.
"""
