import numpy as np

from experiments import minimal


def write(path, texts, labels):
    path.write_text(
        "text,label\n" + "".join(f"{t},{label}\n" for t, label in zip(texts, labels, strict=True))
    )


def test_it_learns_stops_early_and_scores_the_best_checkpoint(reviews, tmp_path, capsys, monkeypatch):
    write(tmp_path / "reviews.csv", *reviews(320))
    scored, accuracy = [], minimal.accuracy
    monkeypatch.setattr(minimal, "accuracy", lambda *given: scored.append(given[0]) or accuracy(*given))
    assert minimal.main(str(tmp_path / "reviews.csv"), tmp_path / "out", length=10, epochs=20) > 0.9
    *by_epoch, tested = scored
    assert len(by_epoch) < 20
    assert f"epoch {len(by_epoch) - minimal.PATIENCE} from" in capsys.readouterr().out
    np.testing.assert_array_equal(tested["W_recurrent"], by_epoch[-1 - minimal.PATIENCE]["W_recurrent"])


def test_a_sources_own_test_part_is_used_and_gives_no_words(reviews, tmp_path):
    write(tmp_path / "train.csv", *reviews(40))
    write(tmp_path / "test.csv", ["unheard " * 9, "of"], ["good", "bad"])
    train, validation, (ids, labels) = minimal.load(str(tmp_path), 3, np.random.default_rng(0))
    assert (len(train[0]), len(validation[0])) == (36, 4)
    assert (ids.tolist(), labels.tolist()) == ([[1, 1, 1], [1, 0, 0]], [1, 0])
