"""The benchmarked models as plain data, so that every system builds the same one."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Shape:
    """A binary classifier with one logit, and how it is trained. The learning rate is 0.001."""

    name: str
    vocabulary: int  # padding id included
    embedding: int
    cell: str
    hidden: int  # per direction
    batch: int
    length: int
    layers: int = 1
    bidirectional: bool = False
    pooling: Literal["last", "max", "mean-max"] = "last"
    head: tuple[int, ...] = ()  # widths of the ReLU layers before the logit
    embedding_dropout: float = 0.0  # elements of the embedded text
    channel_dropout: float = 0.0  # its channels, per text
    word_dropout: float = 0.0  # its positions
    vector_dropout: float = 0.0  # elements of each distinct word's vector, drawn once for a batch
    dropout: float = 0.0  # the pooled vector
    optimizer: Literal["adam", "rmsprop"] = "adam"
    precision: Literal["float32", "bfloat16"] = "float32"
    clip: float = 0.0  # largest global gradient norm; 0 is off
    adversarial: float = 0.0  # norm of the uphill shift of each embedded text in a second pass; 0 is off
    averaging: float = 0.0  # decay of a moving average of the weights, updated at each step; 0 is off

    @property
    def width(self) -> int:
        """Size of a recurrent layer's output."""
        return self.hidden * (2 if self.bidirectional else 1)

    @property
    def layer_inputs(self) -> list[int]:
        return [self.embedding] + [self.width] * (self.layers - 1)

    @property
    def head_sizes(self) -> list[int]:
        return [self.width * (2 if self.pooling == "mean-max" else 1), *self.head, 1]

    @property
    def input_dropouts(self) -> list[tuple[float, tuple[int, ...]]]:
        """Each dropout in use on the [batch, length, embedding] input, with the axes that share its mask."""
        kinds = [(self.embedding_dropout, ()), (self.channel_dropout, (1,)), (self.word_dropout, (2,))]
        return [(rate, shared) for rate, shared in kinds if rate]


def by_name(*shapes: Shape) -> dict[str, Shape]:
    return {shape.name: shape for shape in shapes}


LSTM = Shape("lstm", vocabulary=15_000, embedding=256, cell="lstm", hidden=128, batch=256, length=200)
GRU = replace(LSTM, name="gru", cell="gru")
ELMAN = Shape("elman", vocabulary=5_000, embedding=40, cell="elman", hidden=100, batch=64, length=400)
DEEP_LSTM = replace(LSTM, name="2xlstm", layers=2)
DEEP_GRU = Shape(
    "2xgru", vocabulary=12_000, embedding=64, cell="gru", hidden=128, batch=128, length=255, layers=2
)
STEPS = by_name(LSTM, GRU, ELMAN, DEEP_LSTM, DEEP_GRU)

# What the default recipe gives IMDb, but for the character n-grams, which no peer has.
DEFAULT_MODEL = Shape(
    "default",
    vocabulary=50_000,
    embedding=64,
    cell="gru",
    hidden=64,
    batch=64,
    length=256,
    bidirectional=True,
    pooling="mean-max",
    word_dropout=0.1,
    vector_dropout=0.3,
    dropout=0.3,
    clip=1.0,
    adversarial=1.0,
    averaging=0.998,
)

# One model, pushed to an extreme in each direction in turn.
_MIDDLE = Shape("", vocabulary=20_000, embedding=128, cell="lstm", hidden=128, batch=64, length=100)
EXTREMES = by_name(
    replace(_MIDDLE, name="width-32", embedding=32, hidden=32),
    replace(_MIDDLE, name="width-512", embedding=512, hidden=512),
    replace(_MIDDLE, name="batch-1", batch=1),
    replace(_MIDDLE, name="batch-2048", batch=2048),
    replace(_MIDDLE, name="vocabulary-100000", vocabulary=100_000),
    replace(_MIDDLE, name="bytes-4096", vocabulary=258, embedding=32, batch=16, length=4096),
    replace(_MIDDLE, name="bidirectional", bidirectional=True, pooling="max"),
)

# The cells that both seqlabel and torchrecurrent have.
CELLS = by_name(
    *(
        Shape(cell, vocabulary=10_000, embedding=128, cell=cell, hidden=128, batch=64, length=200)
        for cell in ("peephole-lstm", "mgu", "ligru", "indrnn")
    )
)

USERS_CELL = replace(CELLS["mgu"], name="users-cell", cell="benchmarks.users_cells:UGRNN")

# The recurrent recipes with a trainable embedding, named as in experiments/.
RECIPES = by_name(
    replace(LSTM, name="imdb_lstm", dropout=0.5),
    replace(GRU, name="imdb_gru", dropout=0.5),
    replace(DEEP_LSTM, name="imdb_deep_lstm", dropout=0.5),
    replace(ELMAN, name="food_elman", embedding_dropout=0.3, dropout=0.3),
    replace(DEEP_GRU, name="amazon_gru", head=(32, 100), optimizer="rmsprop"),
)
