"""An exception for each status of kerf/status.h."""

CANCELLED = 8


class Error(Exception):
    """The base of all that kerf raises."""


class UsageError(Error, ValueError):
    """An option or argument is malformed, or does not fit the model."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class InvalidModelError(Error, ValueError):
    """The model, or the data given to it, breaks its own rules."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but kerf or the target cannot express it."""


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""


class InternalError(Error, RuntimeError):
    """A bug in kerf."""


class CheckError(Error):
    """`check=True` found a difference, or could not compare."""


class CancelledError(Error):
    """Ctrl-C stopped a call. The package catches this, and has Python handle the signal."""


class Notice(UserWarning):
    """Something to know about a conversion, which does not stop it."""


_BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: FileError,
    3: InvalidModelError,
    4: UnsupportedError,
    5: OutOfMemoryError,
    7: CheckError,
    CANCELLED: CancelledError,
}


def error_for(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, InternalError)(message.rstrip("\n"))
