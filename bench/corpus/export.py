"""Give a model lively weights, export it, and check the file against PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from torch import Tensor, nn

from .inputs import Tensors
from .table import Spec

BATCH_NORM = nn.modules.batchnorm._BatchNorm
MIN_CHANGE = 0.05  # two inputs must move each output by this share of its range
MAX_ERROR = 1e-3  # onnxruntime may differ from PyTorch by this share of it


def run(model: nn.Module, inputs: Tensors) -> tuple[Tensor, ...]:
    result = model(*inputs.values())
    return (result,) if isinstance(result, Tensor) else tuple(result)


def enliven(model: nn.Module, spec: Spec) -> None:
    """Give every parameter an effect, and BatchNorm the statistics of real activations."""
    for name, p in model.named_parameters():
        if p.min() != p.max():
            continue  # already random
        if name.endswith("bias") or p.squeeze().dim() > 1:
            p.add_(torch.randn_like(p) * (0.1 if p.dim() == 1 else p[0].numel() ** -0.5))
        elif p.max() < 0.01:
            p.uniform_(0.1, 0.3)  # a layer scale that starts at or near zero
        else:
            p.mul_(torch.empty_like(p).uniform_(0.7, 1.3))

    model.eval()
    norms = [m for m in model.modules() if isinstance(m, BATCH_NORM)]
    if norms:
        for norm in norms:
            norm.train()
            norm.momentum = 1.0  # adopt the statistics of the one batch below
        samples = [spec.sample() for _ in range(8)]
        batch = {name: torch.cat([s[name] for s in samples]) for name in samples[0]}
        run(model, batch)
        model.eval()


def check(model: nn.Module, spec: Spec) -> None:
    """A wrong conversion only shows if the outputs are finite and follow the input."""
    first, second = run(model, spec.sample()), run(model, spec.sample())
    for name, a, b in zip(spec.outputs, first, second, strict=True):
        assert torch.stack([a, b]).isfinite().all(), f"{name} is not finite"
        spread = float(a.max() - a.min())
        assert 1e-2 < spread < 1e4, f"{name} is badly scaled: its range is {spread:g}"
        change = float((a - b).abs().max()) / spread
        assert change > MIN_CHANGE, f"{name} barely follows the input: it moved by {change:g}"


def verify(path: Path, inputs: Tensors, outputs: Tensors) -> None:
    """Exporters have bugs too: the file must compute what PyTorch computed."""
    feed = {name: x.numpy() for name, x in inputs.items()}
    results = ort.InferenceSession(path).run(list(outputs), feed)
    for (name, want), got in zip(outputs.items(), results, strict=True):
        error = np.abs(got - want.numpy()).max() / np.ptp(want.numpy())
        assert error < MAX_ERROR, f"{name} was exported wrongly: it is off by {error:g}"


def save_program(model: nn.Module, spec: Spec, inputs: Tensors, path: Path) -> None:
    """As a user would: straight from torch.export, with no decomposition."""
    dynamic = dict.fromkeys(spec.dynamic, torch.export.Dim.DYNAMIC)
    # PyTorch takes a size of 1 for a constant, so a dynamic axis needs a longer example.
    example = [torch.cat([x, x]) if 0 in dynamic and len(x) == 1 else x for x in inputs.values()]
    shapes = [dynamic] * len(example) if dynamic else None
    torch.export.save(torch.export.export(model, tuple(example), dynamic_shapes=shapes), path)


def export(spec: Spec, path: Path) -> None:
    torch.manual_seed(0)
    model = spec.build()
    with torch.no_grad():
        enliven(model, spec)
        check(model, spec)
        inputs = spec.sample()
        outputs = dict(zip(spec.outputs, run(model, inputs), strict=True))

    axes: dict[str, Any] = {}
    if spec.dynamic and spec.dynamo:
        axes["dynamic_shapes"] = [spec.dynamic] * len(inputs)
    elif spec.dynamic:
        axes["dynamic_axes"] = dict.fromkeys([*inputs, *outputs], spec.dynamic)
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        opset_version=spec.opset,
        dynamo=spec.dynamo,
        external_data=False,
        verbose=False,
        **axes,
    )
    verify(path, inputs, outputs)
    save_program(model, spec, inputs, path.with_suffix(".pt2"))
    np.savez(path.with_suffix(".npz"), **{k: v.numpy() for k, v in (inputs | outputs).items()})
