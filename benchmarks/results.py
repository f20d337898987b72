"""Measurements as Markdown tables and JSON, with the machine that they come from."""

import argparse
import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

from benchmarks.harness import SYSTEMS, Record

FLOAT32_PEERS = [
    name
    for name in SYSTEMS
    if not name.startswith(("ours", "tutorial", "matrix")) and not name.endswith("-bf16")
]
# Heading: our system, and those whose fastest it is compared with.
COMPARISONS = {
    "× fastest float32 peer": ("ours", FLOAT32_PEERS),
    "× PyTorch": ("ours", ["pytorch"]),
    "× tutorial": ("ours", ["tutorial"]),
    "× the plain scan": ("ours", ["ours-plain"]),
    "bfloat16: × our float32": ("ours-bf16", ["ours"]),
    "bfloat16: × PyTorch's": ("ours-bf16", ["pytorch-bf16"]),
}
# Field of a record: the table's title, and the factor to its unit.
TABLES = {
    "seconds": ("Median milliseconds", 1e3),
    "compile_seconds": ("Seconds more for the first call", 1),
    "peak_memory": ("Peak resident MB", 1e-6),
    "device_memory": ("Peak device MB", 1e-6),
}


def machine(device: str) -> Record:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    found = {
        "cpu": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
        "python": platform.python_version(),
    }
    if device == "gpu":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        found["gpu"] = subprocess.check_output(query, text=True).strip()
    tuning = ("MALLOC_", "GLIBC_TUNABLES", "OMP_", "XLA_FLAGS")
    return found | {key: value for key, value in os.environ.items() if key.startswith(tuning)}


def speedups(records: dict[str, Record]) -> dict[str, float]:
    ratios = {}
    for heading, (ours, others) in COMPARISONS.items():
        times = [records[name]["seconds"] for name in others if name in records]
        if ours in records and times:
            ratios[heading] = min(times) / records[ours]["seconds"]
    return ratios


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(title: str, rows: dict[str, dict[str, float]], show: Callable[[float], str] = figure) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[title, *columns], ["---"] + ["---:"] * len(columns)]
    lines += [[name, *(show(row[c]) if c in row else "" for c in columns)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if columns else ""


class Results:
    """The cases measured so far. The JSON file is written after each, so an interrupted run keeps them."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.machine = machine(flags.device)
        self.cases: dict[str, dict[str, Record]] = {}
        self.notes: Record = {}

    def add(self, case: str, records: dict[str, Record]) -> None:
        self.cases[case] = records
        times = ", ".join(f"{name} {figure(1e3 * record['seconds'])} ms" for name, record in records.items())
        print(f"{case}: {times}", file=sys.stderr)
        self.note()

    def note(self, **notes: object) -> None:
        """Write the JSON file, with these entries beside the cases."""
        self.notes |= notes
        if self.flags.json:
            ratios = {name: speedups(case) for name, case in self.cases.items()}
            whole = {
                "flags": vars(self.flags),
                "machine": self.machine,
                "cases": self.cases,
                "ratios": ratios,
            }
            self.flags.json.write_text(json.dumps(whole | self.notes, indent=1, default=str))

    def show(self, means: dict[str, list[str]]) -> None:
        """Prints the tables, with a geometric mean for each group of cases that was measured in full."""
        ratios = {case: speedups(records) for case, records in self.cases.items()}
        for name, group in means.items():
            if all(case in ratios for case in group):
                ratios[name] = {h: geometric_mean(ratios[c][h] for c in group) for h in ratios[group[0]]}
        tables = [markdown("Our speed", ratios, "{:.2f}".format)]
        for field, (title, factor) in TABLES.items():
            rows = {
                case: {name: factor * record[field] for name, record in records.items() if field in record}
                for case, records in self.cases.items()
            }
            tables.append(markdown(title, rows))
        versions = {
            f"{package} {version}"
            for records in self.cases.values()
            for record in records.values()
            for package, version in record.get("versions", {}).items()
        }
        facts = [f"{key} {value}" for key, value in self.machine.items()] + sorted(versions)
        print(*filter(None, tables), "; ".join(facts), sep="\n")
