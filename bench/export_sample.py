"""Export a seeded sample of timm's and transformers' architectures with torch.export.

Beside each OUT_DIR/NAME.pt2 goes NAME.npz: for each run its inputs, and PyTorch's outputs in
float32 and, where it can, in float64. An architecture that does not run or export is passed over.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from corpus.export import enliven, run
from corpus.sample import Architecture, of_timm, of_transformers
from corpus.table import Spec


def export(architecture: Architecture, path: Path) -> None:
    torch.manual_seed(0)
    model, runs = architecture.build(), [architecture.sample()]
    with torch.no_grad():
        enliven(model, Spec(architecture.build, architecture.sample, 0))
        if not all(x.isfinite().all() for x in run(model, runs[0])):
            raise ValueError("its results are not finite")
    axes = tuple({1: torch.export.Dim.AUTO} for _ in runs[0])
    shapes = (axes,) if architecture.other else None
    program = torch.export.export(model, tuple(runs[0].values()), dynamic_shapes=shapes)
    torch.export.save(program, path)

    arrays: dict[str, Any] = {}
    with torch.no_grad():
        # Not the model's results: some, such as UMT5, compute otherwise while they are exported.
        outputs = [run(program.module(), runs[0])]
        with suppress(Exception):  # the export may have fixed the length
            if architecture.other:
                outputs.append(run(program.module(), other := architecture.other()))
                runs.append(other)
        for number, (inputs, results) in enumerate(zip(runs, outputs, strict=True)):
            arrays |= {f"{number} in {i}": x.numpy() for i, x in enumerate(inputs.values())}
            arrays |= {f"{number} out {i}": x.numpy() for i, x in enumerate(results)}
            with suppress(Exception):
                wide = {k: x.double() if x.is_floating_point() else x for k, x in inputs.items()}
                exact = run(model.double(), wide)
                arrays |= {f"{number} exact {i}": x.numpy() for i, x in enumerate(exact)}
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **arrays)


def export_some(architectures: Iterator[Architecture], count: int, folder: Path) -> None:
    for architecture in architectures if count else ():
        path = folder / f"{architecture.name}.pt2"
        try:
            export(architecture, path)
        except Exception as error:
            path.unlink(missing_ok=True)
            print(
                f"{architecture.name}: passed over: {' '.join(str(error).split())[:100]}",
                flush=True,
            )
            continue
        print(path, flush=True)
        if not (count := count - 1):
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timm", type=int, default=75, help="how many of timm's")
    parser.add_argument("--transformers", type=int, default=75, help="how many of transformers'")
    args = parser.parse_args()
    args.out_dir.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    export_some(of_transformers(args.seed), args.transformers, args.out_dir)
    export_some(of_timm(args.seed), args.timm, args.out_dir)


if __name__ == "__main__":
    main()
