"""Calls of a user's function in loky's worker processes.

`pool` runs in the loop's process and `worker` in the others. Each worker reads a `function_file`,
and then turns the arguments in the slots of a `mailbox` into `outcomes`.

This module gives loky, or the command that installs it.
"""

try:
    import cloudpickle
    import loky
except ImportError as error:
    raise ImportError(
        "processes=True needs loky: pip install loky psutil, "
        "or pip install 'numpy-batcher[processes]'"
    ) from error

__all__ = ["cloudpickle", "loky"]
