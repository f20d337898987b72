"""What a compiled GPU program would launch, read from its text."""

import re
from typing import NamedTuple

KERNELS = {"fusion", "custom-call", "copy", "sort", "scatter", "gather", "dot", "rng-bit-generator"}
COLLECTIVE = re.compile("all-reduce|all-gather|all-to-all|reduce-scatter|collective-")


class Counts(NamedTuple):
    kernels: int = 0  # launches in one call; a loop of unknown length counts as one turn
    unknown_loops: int = 0
    collectives_in_time_loop: int = 0


def count(text: str) -> Counts:
    computations = {
        "ENTRY" if entry else name: body.splitlines()
        for entry, name, body in re.findall(r"^(ENTRY )?%?([\w.\-]+) \([^\n]*\{\n(.*?)^\}", text, re.S | re.M)
    }

    def visit(name: str, in_time_loop: bool) -> Counts:
        kernels = unknown = collectives = 0
        for line in computations[name]:
            operation = re.search(r" ([a-z][a-z\-]*)\(", line.partition(" = ")[2])
            kind = operation[1] if operation else ""
            kernels += kind in KERNELS
            collectives += in_time_loop and bool(COLLECTIVE.match(kind)) and not kind.endswith("-done")
            if kind in ("while", "call", "async-start", "conditional"):
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                unknown += kind == "while" and not trips
                is_over_time = kind == "while" and "recurrence" in line
                for called in re.findall(r"%?([\w.\-]+)", _called(line)):
                    inner = visit(called, in_time_loop or is_over_time)
                    kernels += inner.kernels * (int(trips[1]) if trips else 1)
                    unknown += inner.unknown_loops
                    collectives += inner.collectives_in_time_loop
        return Counts(kernels, unknown, collectives)

    return visit("ENTRY", False)


def _called(line: str) -> str:
    found = re.search(r"(?:body|calls|to_apply)=(%?[\w.\-]+)|branch_computations=\{([^}]*)\}", line)
    return (found[1] or found[2]) if found else ""
