"""Settings of the network."""

import dataclasses
from typing import Literal

from seqlabel.config.fields import Count, Rate, Whole, flag, setting
from seqlabel.errors import InputError

MAX_WIDTH, MAX_DEPTH = 1_000_000, 100


@dataclasses.dataclass(frozen=True)
class ModelSettings:
    """The network"""

    network: Literal["recurrent", "bag"] = setting(
        "recurrent",
        "A recurrent encoder, or one dense layer of --hidden units on the set of a text's tokens.",
    )
    cell: str = setting(
        "gru",
        "A built-in cell, or your own as my.py:Mine or module:Mine; options follow as in slstm,heads=4.",
    )
    embedding: Count = setting(128, "Width of a token's vector; pretrained vectors bring their own.")
    freeze_vectors: bool = setting(False, "Keep the pretrained vectors as they are.")
    hidden: Count = setting(96, "Width of the cell's state, in each direction.")
    layers: Count = setting(1, "Recurrent layers.")
    bidirectional: bool = setting(True, "Read each text in both directions.")
    residual: bool = setting(False, "Add the input of each layer after the first to its output.")
    layer_norm: bool = setting(False, "Normalize the input of each layer after the first.")
    convolution: Whole = setting(0, "Filters of a convolution between the encoder and the pooling.")
    convolution_width: Count = setting(2, "Tokens that the convolution sees at once.")
    pooling: Literal["last", "mean", "max", "mean-max", "attention"] = setting(
        "max", "How the outputs for a text become one vector."
    )
    head: tuple[Count, ...] = setting((), "Widths of dense ReLU layers before the output.")
    dropout: Rate = setting(0.3, "Dropout before each dense layer of the head.")
    word_dropout: Rate = setting(0.1, "Share of tokens whose vector is zeroed.")
    vector_dropout: Rate = setting(0.3, "Dropout on each distinct word's vector, drawn once for a batch.")
    embedding_dropout: Rate = setting(0.0, "Dropout on the vectors, drawn anew for each position.")
    channel_dropout: Rate = setting(0.0, "Dropout on the vectors, drawn once for each text.")
    layer_dropout: Rate = setting(0.0, "Dropout between recurrent layers.")
    recurrent_dropout: Rate = setting(0.0, "Dropout on the state as it enters W′, drawn once for each text.")
    weight_drop: Rate = setting(0.0, "Dropout on W′ itself, drawn once for a batch.")
    zoneout: Rate = setting(0.0, "Chance that a unit keeps its old state at a step.")
    scan: Literal["auto", "kernel", "tuned", "plain", "parallel"] = setting(
        "auto", "How the recurrence is run; auto takes the fastest engine that supports the cell."
    )
    recompute: bool = setting(False, "Save memory on long texts by running the cell again for its gradient.")
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "Of the cell's matrix products; states and parameters are always float32."
    )

    def __post_init__(self) -> None:
        self._check_dimensions()
        if self.layers == 1 and (self.residual or self.layer_norm or self.layer_dropout):
            raise InputError(
                "--residual, --layer-norm and --layer-dropout act between layers: add --layers 2."
            )
        if self.convolution and self.pooling == "last":
            raise InputError("--pooling last reads the last state and would skip --convolution. Try max.")

    def _check_dimensions(self) -> None:
        """Refuse a network so large that even working out its size would take too long, or overflow."""
        widths = ("hidden", "embedding", "convolution")
        for name, value, most in (
            *((flag(name), getattr(self, name), MAX_WIDTH) for name in widths),
            ("Each width of --head", max(self.head, default=0), MAX_WIDTH),
            ("The number of widths in --head", len(self.head), MAX_DEPTH),
            ("--layers", self.layers, MAX_DEPTH),
            ("--convolution-width", self.convolution_width, MAX_DEPTH),
        ):
            if value > most:
                raise InputError(f"{name} can be at most {most:,}, not {value:,}.")

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1
