"""Matrix products: on processors that the BLAS does not know, and with little memory."""

import os
import platform
import resource
import subprocess

import numpy as np
import pytest

from support import kerf
from support.models import build, random

SIDE = 128  # too large for the kernels that need no work buffer

emulates = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 program")


def multiply(folder, a, b, *launcher, **options):
    """The finished `kerf run`, which writes out/y.npy."""
    model = build(f"(float[{SIDE},{SIDE}] a) => (y) {{ y = MatMul(a, b) }}", {"b": b})
    np.save(folder / "a.npy", a)
    command = [kerf.PROGRAM, "run", kerf.on_disk(model, folder), "--feed", "a.npy", "-o", "out"]
    return subprocess.run(
        [*launcher, *command], cwd=folder, capture_output=True, text=True, timeout=60, **options
    )


@emulates
@pytest.mark.parametrize(
    ("processor", "fuses"),
    [
        ("Haswell,family=6,model=207", True),
        ("Haswell,family=19,model=1", True),
        ("EPYC,family=27", True),
        ("EPYC,vendor=HygonGenuine,family=24", True),
        ("Haswell,-fma", False),
        ("Haswell,-xsave", False),
        ("SandyBridge", False),
        ("qemu64", False),
    ],
)
def test_kernels_are_chosen_by_features(tmp_path, processor, fuses):
    """Only a fused multiply-add keeps the last bit of the square in -1 + (1 + 2^-12)^2."""
    a = np.zeros((SIDE, SIDE), np.float32)
    b = np.zeros_like(a)
    a[:, 0], b[0] = -1, 1
    a[:, 8] = b[8] = 1 + 2**-12
    result = multiply(tmp_path, a, b, "qemu-x86_64", "-cpu", processor)
    assert result.returncode == 0, result.stderr
    assert np.all(np.load(tmp_path / "out" / "y.npy") == 2**-11 + fuses * 2**-24)


@emulates
@pytest.mark.parametrize("processor", ["Haswell", "SandyBridge", "qemu64"])
def test_folded_products_do_not_depend_on_the_processor(tmp_path, processor):
    factors = {"a": random(40, 700), "b": random(700, 50)}
    model = build("(float[40,50] x) => (y) { p = MatMul(a, b) y = Mul(x, p) }", factors)
    command = [kerf.PROGRAM, "convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "m.tflite"]
    subprocess.run(["qemu-x86_64", "-cpu", processor, *command], capture_output=True, check=True)
    assert (tmp_path / "m.tflite").read_bytes() == kerf.convert(model)


def test_settings_meant_for_another_openblas_are_ignored(tmp_path):
    a = random(SIDE, SIDE)
    products = []
    for settings in ({}, {"OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_VERBOSE": "2"}):
        result = multiply(tmp_path, a, a, env=os.environ | settings)
        assert (result.returncode, result.stderr) == (0, "")
        products.append((tmp_path / "out" / "y.npy").read_bytes())
    assert products[0] == products[1]


def test_no_room_for_the_work_buffer_is_an_error(tmp_path):
    a = random(SIDE, SIDE)

    def within(mebibytes):
        limits = (mebibytes << 20, mebibytes << 20)
        return multiply(
            tmp_path, a, a, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limits)
        )

    enough = next(size for size in range(16, 128, 2) if within(size).returncode == 0)
    for size in range(enough - 12, enough, 2):
        result = within(size)
        assert result.returncode == 1
        assert "there is no memory" in result.stderr
