"""Regression on the stars of Fine Food's reviews, beside ridge regression on TF-IDF.

Reviews are made distinct, and a seeded fifth of them is the test part. Ridge takes the best of several
strengths by cross-validation on the training part.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

import seqlabel
from benchmarks.baselines import tfidf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reviews", type=Path, help="Reviews.csv, with the columns Text and Score")
    flags = parser.parse_args()
    table = pl.read_csv(flags.reviews, columns=["Text", "Score"]).unique(
        "Text", keep="first", maintain_order=True
    )
    texts, unseen, stars, truth = train_test_split(
        table["Text"].to_list(), table["Score"].to_list(), test_size=0.2, random_state=0
    )
    search = GridSearchCV(Ridge(), {"alpha": [0.03, 0.1, 0.3, 1, 3]}, scoring="neg_mean_squared_error", cv=3)
    model = seqlabel.fit(texts, stars, objective="regression", blend=True, report=False)
    predictions = {
        "The training mean": np.full(len(truth), np.mean(stars)),
        "TF-IDF and ridge": make_pipeline(tfidf(), search).fit(texts, stars).predict(unseen),
        "seqlabel": model.predictions(unseen, "network")[:, 0],  # which --blend leaves as it is
        "seqlabel with --blend": model.predict(unseen),
    }
    print(f"| {len(stars):,} + {len(truth):,} reviews | RMSE | MAE |\n|---|---|---|")
    for name, values in predictions.items():
        rmse, mae = root_mean_squared_error(truth, values), mean_absolute_error(truth, values)
        print(f"| {name} | {rmse:.3f} | {mae:.3f} |")


if __name__ == "__main__":
    main()
