"""Checks graphs in a child process, since a runtime may abort or hang."""

import multiprocessing
import os
import tempfile
import traceback
from pathlib import Path

from support import oracle
from support.check import check

from .generate import generate

TIMEOUT_SECONDS = 120
NOT_COUNTED = "ONNX Runtime refuses the graph"


class Died(Exception):
    pass


def _serve(connection, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    while True:
        function, argument = connection.recv()
        os.ftruncate(2, 0)
        try:
            connection.send((function(argument), None))
        except Exception as error:
            error.add_note(traceback.format_exc())
            connection.send((None, error))


class Worker:
    def __init__(self, log):
        self.log, self.process = Path(log), None

    def call(self, function, argument):
        if not self.process:
            context = multiprocessing.get_context("fork")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.log), daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send((function, argument))
        try:
            if not self.connection.poll(TIMEOUT_SECONDS):
                raise EOFError
            result, error = self.connection.recv()
        except EOFError:
            status = self.stop()
            raise Died(f"the process ended with {status}: {self.log.read_text()[-500:]}") from None
        if error:
            raise error
        return result

    def stop(self):
        process, self.process = self.process, None
        if process:
            process.kill()
            process.join()
        return process and process.exitcode


def _fault(case):
    model, feeds = case.model(), case.feeds()
    try:
        session = oracle.session(model)
        expected = iter([session.run(None, run) for run in feeds])
    except Exception:
        return NOT_COUNTED
    try:
        check(model, feeds, case.flags, expect=lambda *_: next(expected))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _judge(worker, case):
    try:
        return worker.call(_fault, case)
    except Died as death:
        return str(death)


def _shrink(worker, case, fault):
    for simpler in case.simplifications():
        found = _judge(worker, simpler)
        if found not in (None, NOT_COUNTED):
            return _shrink(worker, simpler, found)
    return case, fault


def run(seeds):
    """Yields, for each graph that the oracle takes, None or the report of a failure."""
    with tempfile.NamedTemporaryFile() as log:
        worker = Worker(log.name)
        try:
            for seed in seeds:
                try:
                    case = worker.call(generate, seed)
                except Died:  # only ONNX Runtime has run so far
                    continue
                fault = _judge(worker, case)
                if fault is None:
                    yield None
                elif fault != NOT_COUNTED:
                    case, fault = _shrink(worker, case, fault)
                    yield f"seed {seed}: {fault}\n{case}\n"
        finally:
            worker.stop()
