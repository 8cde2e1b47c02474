"""Has litert-torch's export_hf write OUT_DIR/RECIPE.litertlm, for bench/language_models.py."""

import argparse
import shutil
import tempfile
from pathlib import Path

from litert_torch.generative.export_hf import export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on Hugging Face, or its folder")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("recipes", nargs="+", metavar="RECIPE")
    parser.add_argument("--context", type=int, default=1024)
    args = parser.parse_args()
    args.out_dir.mkdir(parents=True, exist_ok=True)
    for recipe in args.recipes:
        with tempfile.TemporaryDirectory(dir=args.out_dir) as scratch:
            export.export(
                args.model,
                scratch,
                prefill_lengths=[32, 128],  # as kerf has
                cache_length=args.context,
                quantization_recipe=recipe,
            )
            (written,) = Path(scratch).glob("*.litertlm")
            shutil.move(written, args.out_dir / f"{recipe}.litertlm")


if __name__ == "__main__":
    main()
