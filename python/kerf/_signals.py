"""Ctrl-C during a call into the library. Python runs signal handlers only between its own
instructions, and only on the main thread, so the library's cancel callback has to look for them."""

import ctypes
import signal
import threading
from collections.abc import Callable, Generator
from typing import TypeVar

from kerf._library import CancelCallback, library
from kerf.errors import CancelledError

T = TypeVar("T")


def interruptible(command: Callable[..., int], *arguments: object) -> Callable[[int], int]:
    """A command of the library's that releases the GIL, as a function of the job."""
    return lambda job: _call_without_gil(job, lambda: command(job, *arguments))


def _call_without_gil(job: int, command: Callable[[], int]) -> int:
    """Handlers run in the callback. If one raises, the job stops, and this raises the same."""
    if threading.current_thread() is not threading.main_thread():
        return command()
    raised: list[BaseException] = []

    def watch() -> Generator[bool, object, None]:
        # ctypes drops a callback's exception, and a function would get it before its `try`.
        try:
            while True:
                yield False
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
        while True:
            yield True

    next(watcher := watch())
    library.kr_set_cancel(job, callback := CancelCallback(watcher.send), None)
    try:
        status = 0 if raised else command()
    finally:
        library.kr_set_cancel(job, None, None)
        del callback
        watcher.close()
    if raised:
        raise raised.pop()
    return status


def call_with_gil(call: Callable[[object], T]) -> T:
    """`call` gets the callback. No Python may run meanwhile, as that would let in other threads.
    So Ctrl-C stops the call first, and if its handler then returns, the call starts again."""
    while True:
        try:
            return call(ctypes.pythonapi.PyOS_InterruptOccurred)
        except CancelledError:
            pass
        signal.raise_signal(signal.SIGINT)
