"""A graph goes from ONNX to LiteRT, and that file to ONNX and to LiteRT again."""

from support import litert, oracle, targets, tflite_check
from support.isolation import Worker

from .campaign import NOT_COUNTED, WIDE_INTEGERS
from .generate import generate


def _fault(seed):
    case = generate(seed)
    model = case.model()
    # LiteRT does not know NumPy's second int64, `longlong`.
    runs = [{name: x.view(x.dtype.name) for name, x in run.items()} for run in case.feeds()]
    try:
        session = oracle.session(model)
        expected = [session.run(None, feeds) for feeds in runs]
    except Exception:
        return NOT_COUNTED
    first = None
    try:
        first = targets.load("litert").convert(model, "--keep-io-types")
        back = tflite_check.convert(first.content, target="onnx")
        again = tflite_check.convert(first.content, "--keep-io-types")
        for feeds, wanted in zip(runs, expected, strict=True):
            results = {
                "ONNX": targets.load("onnx").run(back, feeds, "as written"),
                "LiteRT": litert.run(again, feeds),
            }
            for name, actual in results.items():
                for got, want in zip(actual, wanted, strict=True):
                    oracle.assert_close(got, want, f"an output from {name}")
    except Exception as error:
        if first is None and WIDE_INTEGERS in str(error):
            return NOT_COUNTED
        return f"seed {seed}: {type(error).__name__}: {error}\n{case}\n"
    return None


def run(seeds):
    """Yields, for each graph that the oracle takes, None or the report of a failure."""
    with Worker() as worker:
        for seed in seeds:
            try:
                fault = worker.call(_fault, seed)
            except AssertionError as death:
                fault = f"seed {seed}: {death}"
            if fault != NOT_COUNTED:
                yield fault
