"""The results on disk as the Markdown tables of docs/experiments.md."""

import json
from pathlib import Path
from statistics import mean
from typing import Any

from experiments.recipes import RECIPES, Recipe

Result = dict[str, Any]
Row = dict[str, str]

START, END = "<!-- results -->", "<!-- end of results -->"
SYSTEMS = {"seqlabel": "seqlabel", "keras": "Keras"}


def result_name(recipe: str, seed: int | str, system: str) -> str:
    return f"{recipe}-{seed}.{system}.json"


def rewrite(page: Path, folder: Path) -> str:
    """Puts the tables between the page's markers, or at its end if it has none, and returns them."""
    scores, costs = [], []
    for recipe in RECIPES.values():
        runs: dict[str, list[Result]] = {}
        for system, title in SYSTEMS.items():
            for path in sorted(folder.glob(result_name(recipe.name, "*", system))):
                runs.setdefault(title, []).append(json.loads(path.read_text()))
        if "seqlabel" in runs:
            scores.append(_scores(recipe, runs))
            costs += [_cost(recipe, title, found) for title, found in runs.items()]
    tables = f"{_markdown(scores)}\n\n{_markdown(costs)}"
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(START)
    page.write_text(f"{before}{START}\n{tables}\n{END}{rest.partition(END)[2]}", "utf-8")
    return tables


def _scores(recipe: Recipe, runs: dict[str, list[Result]]) -> Row:
    first = runs["seqlabel"][0]
    is_whole = first["rows"] == recipe.test_rows
    row = {
        "Recipe": f"`{recipe.name}`",
        "Data": "other texts and vectors" if recipe.vectors else "whole" if is_whole else "a sample",
        "Test texts": f"{first['rows']:,}",
        "Majority": f"{first['majority_rate']:.1%}",
    }
    for title in SYSTEMS.values():
        row[title] = _accuracy([run["accuracy"] for run in runs[title]]) if title in runs else "not run"
    row["AUC, " + " / ".join(SYSTEMS.values())] = " / ".join(
        f"{mean(run['auc'] for run in found):.3f}" for found in runs.values()
    )
    return row | {"Published, whole set": recipe.published}


def _accuracy(values: list[float]) -> str:
    spread = f" ({100 * min(values):.1f} to {100 * max(values):.1f})"
    return f"{mean(values):.1%}" + spread * (len(values) > 1)


def _cost(recipe: Recipe, system: str, runs: list[Result]) -> Row:
    patience = sorted({run["patience"] for run in runs if run.get("patience")})
    return {
        "Recipe": f"`{recipe.name}`",
        "System": system + "".join(f", patience cut to {epochs}" for epochs in patience),
        "Seeds": str(len(runs)),
        "Epochs run": f"{mean(run['epochs'] for run in runs):.3g}",
        "CPU seconds": f"{mean(run['cpu_seconds'] for run in runs):,.0f}",
        "Cores allowed": ", ".join(map(str, sorted({run["cores"] for run in runs}))),
    }


def _markdown(rows: list[Row]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
