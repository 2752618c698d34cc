"""The exceptions, sorted by who can fix the cause. Every message is one line that names the cause."""

from typing import Literal

ErrorKind = Literal["damaged", "unsupported", "limit", "mismatch", "exists", "io"]


class Error(Exception):
    """Any failure that gpuproc reports."""


class InputError(Error, ValueError):
    """One file or array cannot be processed. In a batch the others go on (exit status 1).

    `kind` sorts the cause: "damaged", "unsupported", "limit", "mismatch", "exists" or "io".
    """

    def __init__(self, *message: object, kind: ErrorKind = "unsupported") -> None:
        super().__init__(*message)
        self.kind = kind

    def about(self, name: str) -> "InputError":
        """The same error, with the name of the file at fault in front."""
        return InputError(f"{name}: {self}", kind=self.kind)


class Cause(str):
    """The message for a file that failed: a string with the `kind` of an InputError."""

    kind: ErrorKind

    def __new__(cls, text: str, kind: ErrorKind = "unsupported") -> "Cause":
        cause = super().__new__(cls, text)
        cause.kind = kind
        return cause

    @classmethod
    def of(cls, why: "str | InputError | MemoryError") -> "Cause":
        if isinstance(why, MemoryError):
            return NO_MEMORY
        if isinstance(why, Cause):
            return why
        return cls(str(why), why.kind if isinstance(why, InputError) else "unsupported")

    @property
    def error(self) -> InputError:
        return InputError(str(self), kind=self.kind)


class GpuFull(Cause):
    """The file is sound, and may be done when the GPU has more memory free."""


NO_MEMORY = Cause("not enough memory", "limit")
KILLED = Cause(
    "the worker that took this file was killed each time, as for lack of memory;"
    " give a lower --workers or more memory",
    "limit",
)


class InputWarning(UserWarning):
    """A file breaks its format's rules, and was read because all its pixels are there."""


class UsageError(Error, ValueError):
    """The options cannot work, whatever the input (exit status 2)."""


class FatalError(Error, RuntimeError):
    """The run cannot go on: no usable GPU, a lost CUDA context, a full disk (exit status 3)."""
