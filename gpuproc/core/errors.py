"""What can go wrong, sorted by who can mend it. Every message is one line that names the cause."""


class Error(Exception):
    """Any failure that gpuproc reports."""


class InputError(Error, ValueError):
    """One file or array cannot be processed. In a batch the others go on (exit status 1)."""


class UsageError(Error, ValueError):
    """The options cannot work, whatever the input (exit status 2)."""


class FatalError(Error, RuntimeError):
    """The run cannot go on: no usable GPU, a lost CUDA context, a full disk (exit status 3)."""
