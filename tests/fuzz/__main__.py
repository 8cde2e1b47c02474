"""Runs the fuzzers, and fails on a finding. Other arguments go to libFuzzer."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.kerf import ROOT

from . import programs, seeds

FOLDER = ROOT / "build" / "sanitize" / "fuzz"
SAMPLED_MODELS = 200

# The sanitizers make kerf up to thirty times slower, and the memory that it may hold larger.
LIMITS = ["-timeout=120", "-rss_limit_mb=8192", "-max_len=16384", "-print_funcs=0"]

# Recording where each block came from takes much of the time. Running a finding again shows it.
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "malloc_context_size=0"}


def models(is_short):
    paths = sorted((FOLDER / "models").glob("*"))
    if len(paths) < SAMPLED_MODELS:
        sys.exit("The fuzzers start from the models that `make test` leaves. Run that first.")
    chosen = random.Random(0).sample(paths, SAMPLED_MODELS) if is_short else paths
    return [path.read_bytes() for path in chosen]


SEEDS = {
    "graphs": models,
    "onnx": models,
    "litert": lambda _: seeds.litert_models(),
    "npy": lambda _: seeds.arrays(),
    "options": lambda _: seeds.options(),
    "pytorch": programs.seeds,
    "replace": lambda _: seeds.replacements(),
}


def fuzz(name, minutes, flags):
    """A long run adds to a corpus that is kept; a short one is the same each time."""
    with tempfile.TemporaryDirectory() as top:
        work, start = Path(top) / "work", Path(top) / "seeds"
        corpus = FOLDER / "corpus" / name if minutes else Path(top) / "corpus"
        for folder in (work, start, corpus, FOLDER / "findings"):
            folder.mkdir(parents=True, exist_ok=True)
        seeds.write_fixtures(work)
        for index, content in enumerate(SEEDS[name](not minutes)):
            (start / f"{index:05}").write_bytes(content)

        length = [f"-max_total_time={round(minutes * 60)}"] if minutes else ["-seed=1", "-runs=800"]
        findings = f"-artifact_prefix={FOLDER}/findings/{name}-"
        command = [FOLDER / name, *LIMITS, *length, findings, *flags, corpus, start]
        log = FOLDER / f"{name}.log"
        with log.open("wb") as output:
            done = subprocess.run(command, cwd=work, env=ENVIRONMENT, stdout=output, stderr=output)
    lines = log.read_text(errors="replace").splitlines()
    print(f"{name}:", *lines[-50 if done.returncode else -1 :], sep="\n  ", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=SEEDS)
    parser.add_argument("--minutes", type=float, help="for each; without it, a short seeded round")
    given, flags = parser.parse_known_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(lambda name: fuzz(name, given.minutes, flags), given.only or SEEDS))
    sys.exit(not all(clean))


main()
