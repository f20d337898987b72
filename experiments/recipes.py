"""Where each recipe's data lies in a data folder, and how the results table runs it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str
    published: str
    test_rows: int | None = None  # of the whole set, by which a sample is told from it
    seeds: int = 3
    vectors: str | None = None
    changes: dict[str, Any] = field(default_factory=dict)  # for data that isn't the tutorial's

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.toml")

    def on(self, folder: Path) -> tuple[Path, dict[str, Any]]:
        """The source in `folder`, and the settings that override the recipe's."""
        vectors = {"vectors": str(folder / self.vectors)} if self.vectors else {}
        return folder / self.source, self.changes | vectors


# A small file of Wikipedia comments stands in for the Unintended Bias set. It has no header, ids, identities
# or test part, and a fold of it would fill only three of the recipe's batches.
WIKIPEDIA_COMMENTS = {
    "text_column": ["1"],
    "label_column": ["2"],
    "id_column": [],
    "group_column": [],
    "test_fraction": 0.2,
    "batch_size": 64,
    "epochs": 4,
}

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("imdb_lstm", "aclImdb", "none", 9_916, seeds=1),
        Recipe("imdb_gru", "aclImdb", "none", 9_916, seeds=1),
        Recipe("imdb_deep_lstm", "aclImdb", "none", 9_916, seeds=1),
        Recipe("polarity_ngram_mlp", "polarity_v2/txt_sentoken", "91.0%", 200),
        Recipe("food_elman", "fine_food/Reviews.csv", "87.8%", 10_000),
        Recipe("amazon_gru", "amazon_polarity", "over 95%", 400_000),
        Recipe(
            "toxicity_bilstm",
            "jigsaw/binary.csv",
            "bias score 0.92",
            vectors="vectors/glove.6B.50d.top50k.txt",
            changes=WIKIPEDIA_COMMENTS,
        ),
    )
}
