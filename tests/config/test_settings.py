import dataclasses

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqlabel import InputError
from seqlabel.config.settings import GROUPS, Settings, override, read_recipe
from seqlabel.config.training import ClusterSettings

NAMES = [field.name for group in GROUPS for field in dataclasses.fields(group)]
SCALARS = st.none() | st.booleans() | st.integers(-2, 2**40) | st.floats() | st.text(max_size=4)


def test_names_are_unique_across_groups():
    names = NAMES + [field.name for field in dataclasses.fields(ClusterSettings)]
    assert len(set(names)) == len(names)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(NAMES), SCALARS | st.lists(SCALARS, max_size=2), max_size=2))
def test_any_values_give_settings_that_can_be_stored_or_a_clear_error(values):
    try:
        chosen = override({}, values)[1]
    except InputError as error:
        assert "--" in str(error)
    else:
        assert Settings.of(msgspec.json.decode(msgspec.json.encode(chosen.flat()))) == chosen


def test_flags_beat_the_recipe_which_beats_the_preset(tmp_path):
    (tmp_path / "r.toml").write_text('preset = "plain"\ndata = "a.csv"\nhidden = 7\nbatch-size = 5\n')
    recipe, sources = read_recipe(tmp_path / "r.toml")
    values = override(recipe, {"hidden": "9", "head": ["4", np.int64(2)]})[1].flat()
    assert [values[name] for name in ("hidden", "head", "batch_size", "pooling")] == [9, (4, 2), 5, "last"]
    assert sources == {"train": "a.csv"}


def test_an_unknown_key_in_a_recipe_is_named_with_a_suggestion(tmp_path):
    (tmp_path / "r.toml").write_text("epoch = 3")
    with pytest.raises(InputError, match=r"r\.toml.*'epoch'.*Did you mean 'epochs'"):
        read_recipe(tmp_path / "r.toml")


@pytest.mark.parametrize(
    "flags",
    [
        {"network": "bag", "cell": "gru"},
        {"ngrams": 2},
        {"weight_decay": 0.5},
        {"optimizer": "rmsprop", "momentum": 0.5},
        {"convolution_width": 5},
        {"patience": 0, "min_delta": 0.1},
        {"residual": True},
        {"dropout": 1},
        {"hidden": 0},
        {"hidden": 2.5},
        {"learning_rate": float("nan")},
        {"pooling": "first"},
    ],
)
def test_a_setting_that_is_impossible_or_would_do_nothing_is_refused(flags):
    with pytest.raises(InputError, match="--" + list(flags)[-1].replace("_", "-")):
        override({}, flags)
