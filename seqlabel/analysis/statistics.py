"""Compare models that were each trained with the same seeds. None or NaN marks a run that diverged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import stdtr, stdtrit

Runs = Sequence[float | None] | Float[np.ndarray, " seeds"]

ROUNDING = 1e-12  # scores that differ by less are the same score


def summarize(values: Runs) -> dict[str, Any]:
    """The mean of the finished runs, and its 95% t interval, which takes two of them."""
    finished = _finished(values)
    runs, mean, interval = len(finished), None, None
    if runs:
        mean = float(finished.mean())
    if runs > 1:
        margin = stdtrit(runs - 1, 0.975) * _standard_error(finished)
        interval = [float(mean - margin), float(mean + margin)]
    return {"mean": mean, "interval": interval, "runs": runs, "missing": len(values) - runs}


def compare(scores: Mapping[str, Runs], reference: str) -> dict[str, dict[str, Any]]:
    """Each model's summary and, under "difference", the summary of its lead over the reference.

    Differences are taken seed by seed, over the seeds that both finished. Their "p_value" is two-sided
    and Holm-corrected for the number of models tested. The reference's own difference is None.
    """
    baseline = np.array(scores[reference], dtype=float)
    leads = {
        name: np.array(runs, dtype=float) - baseline for name, runs in scores.items() if name != reference
    }
    paired = {name: _finished(lead) for name, lead in leads.items()}
    p_values = holm({name: _p_value(lead) for name, lead in paired.items() if len(lead) > 1})
    differences = {name: summarize(lead) | {"p_value": p_values.get(name)} for name, lead in leads.items()}
    return {name: summarize(runs) | {"difference": differences.get(name)} for name, runs in scores.items()}


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """P-values raised so that a level bounds the chance of any false finding among them. Holm, 1979."""
    corrected, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = corrected[name] = min(1.0, max(floor, (len(p_values) - rank) * p_values[name]))
    return corrected


def _p_value(differences: Float[np.ndarray, " seeds"]) -> float:
    """The paired t test. It would call identical differences certain, so those get the exact sign test."""
    lead, error = abs(differences.mean()), _standard_error(differences)
    if error < ROUNDING:
        return 1.0 if lead < ROUNDING else 2 * 0.5 ** len(differences)
    return float(2 * stdtr(len(differences) - 1, -lead / error))


def _finished(values: Runs) -> Float[np.ndarray, " finished"]:
    numbers = np.array(values, dtype=float)
    return numbers[np.isfinite(numbers)]


def _standard_error(values: Float[np.ndarray, " seeds"]) -> float:
    return values.std(ddof=1) / np.sqrt(len(values))
