"""The results on disk as the Markdown tables of docs/experiments.md."""

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import Any

from experiments.recipes import RECIPES, Recipe

Result = dict[str, Any]
Row = dict[str, str]
Tables = tuple[list[Row], list[Row]]  # scores and costs

START, END = "<!-- results -->", "<!-- end of results -->"
SYSTEMS = {"seqlabel": "seqlabel", "keras": "Keras"}
AUC, NOT_RUN = "AUC, seqlabel / Keras", "not run"


def result_name(recipe: str, seed: int | str, system: str) -> str:
    return f"{recipe}-{seed}.{system}.json"


def tables(folder: Path, names: Iterable[str]) -> Tables:
    """The scores and the costs of the named recipes, from the results in the folder."""
    scores, costs = [], []
    for recipe in (RECIPES[name] for name in names):
        runs: dict[str, list[Result]] = {}
        for system, title in SYSTEMS.items():
            for path in sorted(folder.glob(result_name(recipe.name, "*", system))):
                runs.setdefault(title, []).append(json.loads(path.read_text()))
        scores.append(_scores(recipe, runs))
        costs += [_cost(recipe, title, found) for title, found in runs.items()]
    return scores, costs


def markdown(found: Tables) -> str:
    def table(rows: list[Row]) -> str:
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    return "\n\n".join(map(table, found))


def update(page: Path, found: Tables) -> None:
    """Put the rows into the tables between the page's markers, or at its end. Other rows stay."""
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(START)
    inside, _, after = rest.partition(END)
    old_scores, _, old_costs = inside.strip().partition("\n\n")
    scores = {row["Recipe"]: row for row in _parse(old_scores)}
    scores |= {row["Recipe"]: _with_keras(row, scores.get(row["Recipe"])) for row in found[0]}
    costs = {(row["Recipe"], row["System"].split(",")[0]): row for row in _parse(old_costs) + found[1]}
    page.write_text(
        f"{before}{START}\n{markdown(([*scores.values()], [*costs.values()]))}\n{END}{after}", "utf-8"
    )


def _parse(table: str) -> list[Row]:
    lines = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def _with_keras(new: Row, old: Row | None) -> Row:
    """The new row and, if Keras wasn't run again, its earlier scores on the same test part."""
    if not old or new["Keras"] != NOT_RUN or any(new[key] != old[key] for key in ("Test texts", "Majority")):
        return new
    return new | {"Keras": old["Keras"], AUC: " / ".join([new[AUC], *old[AUC].split(" / ")[1:]])}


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
        row[title] = _accuracy([run["accuracy"] for run in runs[title]]) if title in runs else NOT_RUN
    row[AUC] = " / ".join(f"{mean(run['auc'] for run in found):.3f}" for found in runs.values())
    return row | {"Published, whole set": recipe.published}


def _accuracy(values: list[float]) -> str:
    spread = f" ({100 * min(values):.1f} to {100 * max(values):.1f})" if len(values) > 1 else ""
    return f"{mean(values):.1%}{spread}"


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
