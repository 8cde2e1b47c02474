"""Checks a range of seeds, and prints each failure, shrunk."""

import argparse
import sys
import time

import onnx

from support import profiles, targets

from . import campaign, rewriting
from .generate import generate

parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=1000, help="how many seeds")
parser.add_argument("--quantize", action="store_true", help="each in a mode that its seed picks")
parser.add_argument("--rewrites", action="store_true", help="badly scaled networks, in each scheme")
parser.add_argument("--target", default=targets.DEFAULT, choices=[targets.DEFAULT, *targets.OTHERS])
parser.add_argument("--profile", dest="target", choices=profiles.NAMES, help="a device")
parser.add_argument("--refusals", action="store_true", help="print those too")
parser.add_argument("--save", metavar="MODEL.onnx", help="only write the first seed's model")
options = parser.parse_args()

if options.save:
    onnx.save(generate(options.first).model(), options.save)
    sys.exit()

start, checked, failed, refused = time.monotonic(), 0, 0, 0
seeds = range(options.first, options.first + options.count)
reports = (
    rewriting.run(seeds, options.target)
    if options.rewrites
    else campaign.run(seeds, options.quantize, options.target)
)
for report in reports:
    checked += 1
    failed += bool(report)
    refused += isinstance(report, campaign.Refusal)
    if report or (report is not None and options.refusals):
        print(report, flush=True)
seconds = time.monotonic() - start
print(f"{failed} of {checked} graphs failed and {refused} were refused, in {seconds:.0f} s")
sys.exit(bool(failed))
