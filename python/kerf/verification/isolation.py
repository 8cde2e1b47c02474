"""Runtimes print from C, crash and exhaust memory, so they run in processes of their own."""

import atexit
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

SERVE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as it; it.serve()"
FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
NEWS, RETURNED, RAISED = range(3)


class EndedError(Exception):
    """The process ended without an answer."""

    def __init__(self, code: int) -> None:
        super().__init__(signal.strsignal(-code) if code < 0 else f"status {code}")
        self.is_crash = -code not in FROM_OUTSIDE


def in_worker(work: Callable[[Callable[[Any], None]], T], hear: Callable[[Any], None]) -> T:
    """`work` gets a function that passes news to `hear`. The process is a new Python, since the
    caller's may have threads, and it serves later calls too, since runtimes are slow to import."""
    worker = _Worker.take()
    try:
        worker.connection.send((Path.cwd(), dict(os.environ), work))
        while (message := worker.connection.recv())[0] == NEWS:
            hear(message[1])
    except (EOFError, ConnectionError):
        code = worker.process.wait()
        worker.end()
        raise EndedError(code) from None
    except BaseException:
        worker.end()
        raise
    _idle[os.getpid()].append(worker)
    return _unpack(message)  # type: ignore[no-any-return]


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", SERVE, *sys.path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    @classmethod
    def take(cls) -> "_Worker":
        try:
            while (worker := _idle[os.getpid()].pop()).process.poll() is not None:
                worker.end()
        except IndexError:
            return cls()
        return worker

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_idle: dict[int, list[_Worker]] = defaultdict(list)  # by owner, as a fork inherits them


@atexit.register
def end_workers() -> None:
    for worker in _idle.pop(os.getpid(), []):
        worker.end()


def serve() -> None:
    """A worker's life. It ends with the error of a closed connection."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    connection = Connection(sys.stdin.fileno())
    while True:
        folder, environment, work = connection.recv()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        connection.send(_outcome(work, lambda news: connection.send((NEWS, news))))


def in_fork(work: Callable[[], T], memory: int) -> T:
    """For work that uses no threads. It may take this many more bytes."""

    def limited() -> T:
        with memory_limit(memory):
            return work()

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(_outcome(limited)))
    with receiver:
        with sender:
            process.start()
        try:
            message = receiver.recv()
        except EOFError:
            message = None
    process.join()
    if not message:
        raise EndedError(process.exitcode or 0)
    return _unpack(message)  # type: ignore[no-any-return]


def _outcome(work: Callable[..., object], *arguments: object) -> tuple[int, object]:
    try:
        return RETURNED, work(*arguments)
    except Exception as error:
        error.__traceback__ = None  # which would keep the runtimes alive
        is_ours = type(error).__module__.partition(".")[0] in ("kerf", "builtins")
        return RAISED, error if is_ours else RuntimeError(f"{type(error).__name__}: {error}")


def _unpack(message: tuple[int, Any]) -> Any:
    if message[0] == RAISED:
        raise message[1]
    return message[1]


@contextmanager
def memory_limit(size: int) -> Iterator[None]:
    """Allocations fail beyond this many more bytes."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    lowest = min(limit for limit in (*limits, used + size) if limit != resource.RLIM_INFINITY)
    resource.setrlimit(resource.RLIMIT_DATA, (lowest, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def spare_memory() -> int:
    """Half of the machine's, or of the container's."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()]
    if (group := Path("/sys/fs/cgroup/memory.max")).exists():
        sizes += [int(word) for word in group.read_text().split() if word.isdecimal()]
    return min(sizes) // 2
