"""Compares `kerf onnx2tf` with the real onnx2tf on the corpus, and its values with ONNX Runtime's.

Fails unless the cases that differ or fall short are just those that docs/migrating.md lists.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import CORPUS, KERF, ROOT, Command, print_header, print_row
from parity import records, values, vocabulary
from parity.cases import FLAG_SETS
from parity.records import Record

# onnx2tf has no floor of accuracy, and random weights often miss kerf's.
COMMAND: Command = [KERF, "onnx2tf", "--min_snr", "0"]


def listed_exceptions() -> dict[tuple[str, str], str]:
    manual = (ROOT / "docs" / "migrating.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (none|`-\w+`) \|(.*)", manual, re.MULTILINE)
    return {(model, flag.strip("`-")): text for model, flag, text in rows}


def is_admitted(stem: str, ratio: float, exception: str) -> bool:
    """Whether the manual gives this figure, to within a decibel, for the int8 files."""
    figure = re.search(r"int8 files reach only ([\d.]+) dB", exception)
    return bool(figure and stem.endswith("integer_quant") and abs(ratio - float(figure[1])) < 1)


def differences(ours: Record, theirs: Record) -> Iterator[str]:
    """Where onnx2tf failed, only in the files that it had written by then."""
    for name in sorted({*theirs["models"], *([] if theirs["status"] else ours["models"])}):
        if name not in ours["models"] or name not in theirs["models"]:
            yield f"only {'kerf' if name in ours['models'] else 'onnx2tf'} writes {name}"
            continue
        for side in ("inputs", "outputs"):
            own, other = (
                [(tensor["name"], tensor["shape"]) for tensor in record["models"][name][side]]
                for record in (ours, theirs)
            )
            if own != other:
                yield f"the {side} of {name} are {own}, not {other}"


def compare(model: Path, flag_set: str, exception: str) -> tuple[str, list[str]]:
    """The outcome, and what is wrong with it."""
    case = FLAG_SETS[flag_set](model)
    theirs = records.onnx2tf_record(case, flag_set)
    with tempfile.TemporaryDirectory() as folder:
        ours = records.convert(COMMAND, case, Path(folder))
        if ours["status"]:
            return "kerf fails", [ours["error"]]
        ratios = values.measure(Path(folder, "out"), case)
    low = {stem: db for stem, db in ratios.items() if not values.is_right(stem, db, case)}
    faults = [
        f"{stem}: {db:.1f} dB" for stem, db in low.items() if not is_admitted(stem, db, exception)
    ]
    found = list(differences(ours, theirs))
    if not exception:
        faults += found
    elif not found and not low:
        faults.append("it is listed as an exception, but is none")
    outcome = "differs" if found else "onnx2tf fails" if theirs["status"] else "same"
    remark = found[0] if found else theirs["error"][:160]
    lowest = min(ratios.values())
    print_row(model.stem, flag_set, outcome, f"{lowest:.0f}", remark)
    return outcome, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="names from the corpus; by default all")
    parser.add_argument("--flags", nargs="+", choices=FLAG_SETS, default=list(FLAG_SETS))
    arguments = parser.parse_args()
    models = [CORPUS / f"{name}.onnx" for name in arguments.models] or sorted(CORPUS.glob("*.onnx"))
    if not models:
        parser.error("the corpus is empty: run `make corpus`")

    has_passed, exceptions = vocabulary.check(), listed_exceptions()
    outcomes = {flag_set: Counter[str]() for flag_set in arguments.flags}
    print_header("Model", "Flags", "Outcome", "Lowest dB", "Remarks")
    for flag_set in arguments.flags:
        for model in models:
            outcome, faults = compare(model, flag_set, exceptions.get((model.stem, flag_set), ""))
            outcomes[flag_set][outcome] += 1
            has_passed &= not faults
            for fault in faults:
                print(f"FAULT: {model.stem}, {flag_set}: {fault}", file=sys.stderr)
    print()
    for flag_set, counts in outcomes.items():
        print(f"{flag_set}:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
