"""Export real architectures, with seeded random weights, to ONNX and with torch.export.

Beside each OUT_DIR/NAME.onnx go NAME.pt2 and NAME.npz: some inputs and PyTorch's outputs, keyed
by ONNX name. Nothing is downloaded. `make corpus` builds the environment and runs this.
"""

import argparse
import sys
import traceback
from pathlib import Path

from corpus.export import export
from corpus.table import MODELS


def main() -> int:
    parser = argparse.ArgumentParser(description="Export seeded random-weight models to ONNX.")
    parser.add_argument("out_dir", nargs="?", type=Path, metavar="OUT_DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every model")
    parser.add_argument("--list", action="store_true", help="list the models and exit")
    args = parser.parse_args()
    if args.list:
        for name, spec in MODELS.items():
            print(f"{name:30} {'dynamo' if spec.dynamo else 'torchscript':12} opset {spec.opset}")
        return 0
    if args.out_dir is None:
        parser.error("OUT_DIR is required")
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"unknown model: {', '.join(unknown)} (see --list)")

    args.out_dir.mkdir(parents=True, exist_ok=True)
    failed: list[str] = []
    for name in args.names or MODELS:
        path = args.out_dir / f"{name}.onnx"
        try:
            export(MODELS[name], path)
            print(f"{path}  {path.stat().st_size / 1e6:.1f} MB", flush=True)
        except Exception:  # one broken export should not cost the others
            traceback.print_exc()
            path.unlink(missing_ok=True)
            failed.append(name)
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
