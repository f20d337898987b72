"""What `inside` finds, as Matplotlib figures. Keep one with its `savefig`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from seqlabel.analysis.formatting import printable, shorten
from seqlabel.analysis.plots import STYLE, numbered_colour
from seqlabel.errors import InputError

if TYPE_CHECKING:
    from seqlabel.lab.inside import States

NAMED_TOKENS = 80  # a longer text is marked with positions
HEAT_MAP: dict[Any, Any] = STYLE | {"axes.grid": False}


def plot_states(states: "States") -> Figure:
    """A heat map of units against tokens for each array of the state. A complex one shows its real part."""
    tokens = [printable(shorten(token, 20)) for token in states.tokens]
    if not tokens:
        raise InputError("This text has no tokens, so there are no states to plot.")
    with matplotlib.rc_context(HEAT_MAP):
        size = np.clip(2 + 0.2 * len(tokens), 6, 16), 1 + 2 * len(states.values)
        figure = Figure(figsize=size, layout="constrained")
        panels = figure.subplots(len(states.values), sharex=True, squeeze=False)[:, 0]
        for axes, (name, values) in zip(panels, states.values.items(), strict=True):
            limit = abs(values.real[np.isfinite(values)]).max(initial=1e-30)
            picture = axes.imshow(
                values.real.T, "RdBu_r", aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit
            )
            axes.set_ylabel(f"Units of {name}")
            figure.colorbar(picture, pad=0.01)
        if len(tokens) <= NAMED_TOKENS:
            panels[-1].set_xticks(range(len(tokens)), tokens, rotation=90, parse_math=False)
    return figure


def plot_gradient_norms(
    norms: Mapping[str, Float[np.ndarray, " _"]] | Float[np.ndarray, " _"],
) -> Figure:
    """One result of `gradient_norms`, or several by name, against distance on a logarithmic scale."""
    named = norms if isinstance(norms, Mapping) else {"": norms}
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        axes = figure.subplots()
        lines = [axes.plot(values, color=numbered_colour(n))[0] for n, values in enumerate(named.values())]
        axes.set_yscale("log", nonpositive="mask")
        axes.set(xlabel="Tokens from the end", ylabel="Norm of the gradient")
        if isinstance(norms, Mapping):
            names = [printable(str(name)) for name in named]
            for text in figure.legend(lines, names, loc="outside right upper", frameon=False).get_texts():
                text.set_parse_math(False)
    return figure
