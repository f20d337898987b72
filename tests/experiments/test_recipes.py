import csv
import math
import zlib

import polars as pl
import pytest

import seqlabel
from benchmarks import shapes
from experiments.recipes import RECIPES
from seqlabel.cells.registry import find_cell
from seqlabel.cli import main
from seqlabel.config.settings import Settings, read_recipe
from seqlabel.model_spec import ModelSpec
from seqlabel.text.tokenizer import fit_tokenizer

FEATURES = 34_402  # of the n-gram tutorial's split
KERAS_PARAMETERS = {
    "imdb_lstm": 4_037_249,
    "imdb_gru": 3_988_353,
    "imdb_deep_lstm": 4_168_833,
    "polarity_ngram_mlp": 100 * FEATURES + 10_301,
    "toxicity_bilstm": 203_457,
    "food_elman": 214_201,
    "amazon_gru": 949_097,
}
QUICK = {"hidden": 8, "batch_size": 16, "epochs": 3, "learning_rate": 0.03, "report": False}


def settings_of(name, **changes):
    return Settings.of(read_recipe(RECIPES[name].path)[0] | changes)


def test_every_recipe_file_is_listed():
    files = RECIPES["imdb_lstm"].path.parent.glob("*.toml")
    assert {path.stem for path in files} == RECIPES.keys() == KERAS_PARAMETERS.keys()


@pytest.mark.parametrize("name", RECIPES)
def test_trainable_parameters_equal_the_tutorials(name):
    settings = settings_of(name, **({"embedding": 300} if name == "toxicity_bilstm" else {}))
    ids = FEATURES + 1 if settings.model.network == "bag" else settings.text.vocab_size
    spec = ModelSpec(settings.model, find_cell(settings.model.cell), ids, 1)
    trainable = [shape for layer, shape in spec.shapes.items() if layer not in spec.frozen]
    assert sum(map(math.prod, trainable)) == KERAS_PARAMETERS[name]
    assert settings.training.preset == "plain"


@pytest.mark.parametrize("name", shapes.RECIPES)
def test_the_benchmarks_time_the_recipes_models(name):
    shape, settings = vars(shapes.RECIPES[name]), settings_of(name).flat()
    renamed = {
        "vocabulary": "vocab_size",
        "batch": "batch_size",
        "length": "max_length",
        "averaging": "average",
    }
    assert {key: settings.get(renamed.get(key, key), name) for key in shape} == shape


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("imdb_lstm", "it's|the|best|café|br|29|well|made|cookies"),
        (
            "polarity_ngram_mlp",
            "best|well-made|cookies|best well-made|well-made cookies|best well-made cookies",
        ),
        ("food_elman", "best|caf|br|well|made|cooki"),
        ("amazon_gru", "it|s|the|best|caf|br|29|well|made|cookies"),
    ],
)
def test_texts_are_cleaned_as_in_the_tutorials(name, tokens):
    text = "It's the BEST café!<br />29 well-made cookies."
    tokenizer, encoded, _ = fit_tokenizer(settings_of(name).text, lambda: [pl.Series([text] * 3)])
    assert sorted(tokenizer.tokens(text)) == sorted(tokens.split("|"))
    if name == "food_elman":
        assert encoded.ids[0] == 1 + zlib.crc32(b"best") % 4_999


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "toxicity_bilstm"])
def test_a_recipe_learns_from_its_original_format(name, data, tmp_path):
    recipe, is_bag = RECIPES[name], name == "polarity_ngram_mlp"
    small = QUICK | ({} if is_bag else {"embedding": 8})
    model = seqlabel.train(recipe.path, tmp_path / "run", data=data / recipe.source, verbose=False, **small)
    assert model.summary["test"]["rows"] == (20 if is_bag else 40)
    assert model.summary["test"]["accuracy"] >= 0.9
    assert model.predict(["awful plot", "superb plot"]) == list(model.classes)
    assert any((tmp_path / "run").rglob("*tfevents*")) == is_bag


def test_toxicity_gives_a_bias_score_and_a_submission(data, tmp_path):
    run, submission = tmp_path / "run", tmp_path / "submission.csv"
    sources = {"data": data / "jigsaw/train.csv", "vectors": data / "vectors/fasttext.vec"}
    model = seqlabel.train(
        RECIPES["toxicity_bilstm"].path, run, verbose=False, convolution=8, **sources, **QUICK
    )
    scores = model.summary["validation"]
    assert (len(model.fold_models), scores["rows"], len(scores["bias"]["groups"])) == (3, 200, 9)
    assert scores["bias"]["score"] > 0.9

    flags = ["--submission", "prediction=probability", "--out", str(submission)]
    assert main.run(["predict", str(run), str(data / "jigsaw/test.csv"), *flags]) == 0
    header, toxic, harmless = csv.reader(submission.read_text().splitlines())
    assert (header, toxic[0], harmless[0]) == (["id", "prediction"], "7001", "7000")
    assert float(toxic[1]) > 0.5 > float(harmless[1])
