"""Export small language models, with seeded random weights, to OUT_DIR/EXPORTER/FAMILY.

Beside each model go its tokenizer, its configuration, and greedy.json: the tokens to expect.
The exporters read what `checkpoint` writes. Nothing is downloaded. `make decoders` runs each in
the environment that it needs.
"""

import argparse
import importlib
import shutil
import sys
import traceback
from pathlib import Path

from decoders import checkpoints
from decoders.families import FAMILIES, UNWRITTEN

# Each is a function of that module.
EXPORTERS = {
    **dict.fromkeys(["optimum", "merged"], "optimum_exporters"),
    **dict.fromkeys(["genai", "genai_int4"], "genai_exporters"),
    **dict.fromkeys(["pt2", "pt2_static", "attention", "scatter"], "torch_exporters"),
}


def export(out_dir: Path, exporter: str, family: str) -> None:
    folder, checkpoint = out_dir / exporter / family, out_dir / "checkpoint" / family
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if exporter == "checkpoint":
        checkpoints.write(FAMILIES[family], folder)
        return
    # GenAI's builder writes a tokenizer and a configuration of its own.
    for path in checkpoint.glob("greedy.json" if exporter.startswith("genai") else "*.j*"):
        shutil.copy(path, folder)
    module = importlib.import_module(f"decoders.{EXPORTERS[exporter]}")
    getattr(module, exporter)(checkpoint, folder)


def main() -> int:
    parser = argparse.ArgumentParser(description="Export small seeded language models.")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("exporters", nargs="+", choices=["checkpoint", *EXPORTERS])
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    args = parser.parse_args()
    failed = []
    for exporter in args.exporters:
        for family in args.families:
            if (exporter, family) in UNWRITTEN:
                continue
            try:
                export(args.out_dir, exporter, family)
            except Exception:  # one broken export should not cost the others
                traceback.print_exc()
                shutil.rmtree(args.out_dir / exporter / family)
                failed.append(f"{exporter}/{family}")
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
