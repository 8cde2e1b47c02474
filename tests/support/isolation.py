"""Call a function in another process, so that a runtime that dies or hangs fails one test."""

import faulthandler
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

TIMEOUT_SECONDS = 300


def _call_in_time(function, arguments):
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    try:
        return function(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    """One process serves all calls, until one of them kills it."""

    def __init__(self):
        self.pool = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.pool:
            self.pool.shutdown()
        self.pool = None

    def call(self, function, *arguments):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(_call_in_time, function, arguments).result()
        except BrokenProcessPool:
            self.__exit__()
            raise AssertionError("the runtime crashed or hung") from None
