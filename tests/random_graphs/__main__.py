"""Checks a range of seeds, and prints each failure, shrunk."""

import argparse
import sys
import time

import onnx

from support import targets

from . import campaign
from .generate import generate

parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=1000, help="how many seeds")
parser.add_argument("--quantize", action="store_true", help="each in a mode that its seed picks")
parser.add_argument("--target", default=targets.DEFAULT, choices=[targets.DEFAULT, *targets.OTHERS])
parser.add_argument("--save", metavar="MODEL.onnx", help="only write the first seed's model")
options = parser.parse_args()

if options.save:
    onnx.save(generate(options.first).model(), options.save)
    sys.exit()

start, checked, failed = time.monotonic(), 0, 0
seeds = range(options.first, options.first + options.count)
for report in campaign.run(seeds, options.quantize, options.target):
    checked += 1
    if report:
        failed += 1
        print(report, flush=True)
print(f"{failed} of {checked} graphs failed, in {time.monotonic() - start:.0f} s")
sys.exit(bool(failed))
