"""Kernels that are large enough to be shared among threads, and to stream their weights."""

import os
import subprocess

import numpy as np
import pytest

from support import kerf, oracle
from support.models import build, random, random_feeds

CASES = {
    "weights by input": ("[3,70,300]", "MatMul(x, w)", (300, 1700)),
    "weights by output": ("[210,300]", "Gemm<transB=1>(x, w)", (1700, 300)),
    "one row": ("[1,2000]", "MatMul(x, w)", (1, 2000, 999)),
    "many rows": ("[3000,100]", "MatMul(x, w)", (100, 70)),
    "a batch": ("[5,3,100,120]", "MatMul(x, w)", (3, 120, 130)),
    "convolution": ("[2,24,100,90]", "Conv<pads=[1,0,1,2], strides=[1,2]>(x, w)", (40, 24, 3, 3)),
    "one tile": ("[1,200,15,15]", "Conv(x, w)", (300, 200, 3, 3)),
    "transposed": ("[1,24,150,90]", "ConvTranspose(x, w)", (24, 20, 3, 3)),
    "depthwise": ("[2,75,60,50]", "Conv<group=75, pads=[2,2,2,2]>(x, w)", (75, 1, 5, 5)),
    "pool": ("[1,40,70,70]", "MaxPool<kernel_shape=[3,3]>(x)", None),
    "function": ("[300001]", "Cos(x)", None),
    "softmax": ("[700,501]", "Softmax(x)", None),
    "softmax across rows": ("[7,1003,53]", "LogSoftmax<axis=1>(x)", None),
}


@pytest.mark.parametrize("name", CASES)
def test_right_and_the_same_on_any_number_of_cores(name, tmp_path):
    shape, node, weights = CASES[name]
    model = build(f"(float{shape} x) => (y) {{ y = {node} }}", weights and {"w": random(*weights)})
    feeds = random_feeds(model)
    np.save(tmp_path / "x.npy", feeds["x"])
    command = [kerf.PROGRAM, "run", kerf.on_disk(model, tmp_path), "--feed", "x.npy", "-o", "."]
    results = []
    for launcher in ([], ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]):
        subprocess.run([*launcher, *command], cwd=tmp_path, capture_output=True, check=True)
        results.append(np.load(tmp_path / "y.npy"))
    [expected] = oracle.run(model, feeds)
    np.testing.assert_allclose(results[0], expected, atol=1e-5 * np.ptp(expected), rtol=0)
    np.testing.assert_array_equal(*results)
