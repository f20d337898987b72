"""The linear models that seqlabel's accuracy is measured against.

    python -m benchmarks.baselines {svm,fasttext} TRAIN.jsonl TEST.jsonl

prints the predicted labels as JSON. Each imports only what it needs, so fastText can run among the peers.
"""

import argparse
import csv
import json
import random
import re
import tempfile
from pathlib import Path
from typing import Any

_CHINESE = "\u4e00-\u9fff"
_TOKEN = re.compile(rf"[{_CHINESE}]|[^\W{_CHINESE}]+|[^\w\s]")


def tokens(text: str) -> list[str]:
    """Words, punctuation marks and single Chinese characters, in lower case."""
    return _TOKEN.findall(text.lower())


def read(path: Path) -> tuple[list[str], list[str]]:
    """The texts and the labels of a part of the suite."""
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [row["text"] for row in rows], [str(row["label"]) for row in rows]


def tfidf() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(tokenizer=tokens, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True)


def svm(texts: list[str], labels: list[str], unseen: list[str]) -> list[str]:
    """scikit-learn's LinearSVC on the sublinear TF-IDF of unigrams and bigrams."""
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(tfidf(), LinearSVC(random_state=0)).fit(texts, labels).predict(unseen).tolist()


def fasttext(texts: list[str], labels: list[str], unseen: list[str]) -> list[str]:
    """25 epochs at a learning rate of 1, with bigrams. One thread makes it repeatable."""
    from fasttext import train_supervised

    classes = sorted(set(labels))
    lines = [
        f"__label__{classes.index(label)} {' '.join(tokens(text))}\n"
        for text, label in zip(texts, labels, strict=True)
    ]
    random.Random(0).shuffle(lines)  # fastText learns in the file's order, which may be by class
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("".join(lines), encoding="utf-8")
        model = train_supervised(str(path), epoch=25, lr=1.0, wordNgrams=2, thread=1, verbose=0)
    found, _ = model.predict([" ".join(tokens(text)) for text in unseen])
    return [classes[int(best.removeprefix("__label__"))] for (best,) in found]


def one_against_rest(folder: Path) -> float:
    """GoEmotions' test macro F1 for TF-IDF logistic regression, with thresholds tuned on dev.tsv."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MultiLabelBinarizer

    from seqlabel.objectives.calibration import tune_thresholds

    def part(name: str) -> tuple[list[str], list[list[str]]]:
        with (folder / f"{name}.tsv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter="\t"))
        return [row[0] for row in rows], [row[1].split(",") for row in rows]

    (train, train_labels), (dev, dev_labels), (test, test_labels) = map(part, ("train", "dev", "test"))
    binarizer = MultiLabelBinarizer().fit(train_labels)
    model = make_pipeline(tfidf(), OneVsRestClassifier(LogisticRegression(solver="liblinear")))
    model.fit(train, binarizer.transform(train_labels))
    thresholds = tune_thresholds(binarizer.transform(dev_labels).astype(bool), model.predict_proba(dev))
    return float(
        f1_score(binarizer.transform(test_labels), model.predict_proba(test) >= thresholds, average="macro")
    )


def main() -> None:
    models = {"svm": svm, "fasttext": fasttext}
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("model", choices=models)
    flags.add_argument("train", type=Path)
    flags.add_argument("test", type=Path)
    given = flags.parse_args()
    print(json.dumps(models[given.model](*read(given.train), read(given.test)[0])))


if __name__ == "__main__":
    main()
