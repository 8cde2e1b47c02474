"""Convert one trained model with litert-torch. Runs in that peer's own environment."""

import argparse
from pathlib import Path

import litert_torch

from trained_models import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    model, inputs, _ = MODELS[args.name]()
    litert_torch.convert(model.eval(), tuple(x[:1] for x in inputs.values())).export(str(args.out))


if __name__ == "__main__":
    main()
