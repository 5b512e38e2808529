"""The exceptions that batcher adds to Python's."""


class OutOfRangeError(Exception):
    """`get_next()` was called at the end of a loop."""


class DataError(ValueError):
    """A file's content is bad. The message names the file, the place and the cause."""


NOT_FOR_DATALOADER = (
    "a batcher dataset takes the place of a DataLoader, and cannot be the dataset of one; loop "
    "over Batcher(data, batch_size).as_torch() itself. For transformers, use "
    "batcher.huggingface.Trainer"
)
