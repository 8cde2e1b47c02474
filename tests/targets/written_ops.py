"""What each core node of a model was written as, read from `convert --json --verbose`."""

import json
import re
from collections import Counter, defaultdict

from support import kerf

NODE = re.compile(r"^ *%\d+: [^=\n]* = (?:composite )?(\w+)", re.MULTILINE)
PLUMBING = {"constant", "parameter", "bind"}


def departures(model, folder, *flags, glue=frozenset()):
    """How a conversion departs from one op for each node of the graph that --check evaluates:

    (core op, written op)   for each op of a node that became several, besides any `glue`
    (core op, None)         for a node that became none
    (purpose, written op)   for an op that prepares "sizes", "constants" or "outputs"

    Gives None if kerf refuses the model.
    """
    flags = (*flags, "--json", "--verbose", "--print-after=check-target")
    result = kerf.run("convert", model, "-o", folder / "converted", *flags)
    assert result.returncode in (0, 1), result.stderr
    if result.returncode:
        return None
    report = json.loads(result.stdout)
    ops = [op for node in report["nodes"] for op in node["became"]]
    assert len(ops) == report["written"]["ops"]

    found, by_node = set(), defaultdict(list)
    for op in ops:
        core = op["core"]
        if core["prepares"] or core["op"] == "return":
            found |= {(core["prepares"] or "outputs", each) for each in {op["op"]} - glue}
        else:
            by_node[core["op"], core["node"]] += {op["op"]} - glue
    evaluated = Counter(op for op in NODE.findall("\n".join(report["remarks"])))
    translated = Counter(op for op, _ in by_node)
    assert translated <= evaluated, "an op comes from a node that is not in the graph"
    found |= {(op, None) for op in evaluated - translated if op not in PLUMBING}
    copies = 2 if evaluated["while"] else 1  # a condition may be written before its loop and in it
    for (op, _), made in by_node.items():
        if len(set(made)) > 1 or len(made) > copies:
            found |= {(op, each) for each in made}
    return found
