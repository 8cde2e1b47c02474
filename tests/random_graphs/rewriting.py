"""No rewrite may harm what is quantized later. In every scheme, a network must be about as accurate
as kerf makes it with its folds barred, and as a simulation that rewrites nothing."""

from support import kerf, quantized
from support.isolation import Worker

from . import networks, simulation
from .quantizing import CEILING_DB

MODES = ["fp16", "dynamic", "dynamic --per-tensor", "int4", "int8", "int8 --per-tensor", "int16x8"]
MARGIN_DB = 6

# With no floor, these lose to the simulation whether kerf folds or not: its ranges leave room for
# other inputs, and it rounds a constant factor. They are compared only with kerf's unfolded graph.
BELOW_SIMULATION = {107, 144, 248, 292}


def _ratios(network, model, flags, mode, target):
    """Of each output, on the worst of the target's runners."""
    feeds = [{model.graph.input[0].name: x} for x in network.values["x"]]
    samples = feeds if mode[0] in ("int8", "int16x8") else []
    file = quantized.convert_for(target, model, [*flags, "--quantize", *mode], samples)
    runs = quantized.run_everywhere(target, file, feeds).values()
    return [
        min(quantized.snr([y[index] for y in run], network.values[name]) for run in runs)
        for index, name in enumerate(network.outputs)
    ]


def measure(network, mode, target):
    """For each output: kerf's ratio, that without folds, and the simulation's."""
    model = network.model(network.steps[2 if network.flags else 0 :], network.outputs)
    # Nothing is folded across a tensor that is an output too.
    inner = [step.name for step in network.steps if step.name not in network.outputs]
    barred = network.model(network.steps, network.outputs + inner)
    simulated = zip(simulation.run(network, mode, target), network.outputs, strict=True)
    return zip(
        _ratios(network, model, network.flags, mode, target),
        _ratios(network, barred, (), mode, target),
        [quantized.snr(y, network.values[name]) for y, name in simulated],
        strict=True,
    )


def _faults(seed, target):
    network, faults = networks.generate(seed), []
    for mode in (text.split() for text in MODES if text != "int16x8" or target == "litert"):
        label = f"seed {seed}, --to {target} --quantize {' '.join(mode)}"
        try:
            ratios = measure(network, mode, target)
        except kerf.Refused as refusal:
            faults.append(f"{label}: {refusal}")
            continue
        for found, barred, simulated in ratios:
            # A layer with few weights is not rounded at all, unless it is joined to another.
            least = min(barred, CEILING_DB[mode[0]])
            least = least if seed in BELOW_SIMULATION else max(least, simulated)
            if not found >= least - MARGIN_DB:
                faults.append(
                    f"{label}: {found:.1f} dB, "
                    f"but {barred:.1f} without folds and {simulated:.1f} in the simulation"
                )
    return "\n".join([*faults, *(f"    {step.text}" for step in network.steps)]) if faults else None


def run(seeds, target):
    """Yields, for each network, None or the report of its failures."""
    with Worker() as worker:
        for seed in seeds:
            yield worker.call(_faults, seed, target)
