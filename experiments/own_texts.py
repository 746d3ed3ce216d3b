"""The table of docs/own-texts.md: `dal.learn` with its defaults, beside a peer, from the same start sets.

    python experiments/own_texts.py docs/results/own-texts.csv banking77 subj trec imdb

Each finished run is added to the table, and is not run again. Change a default on `--split validation`, with
seeds from 10 on. BANKING77 must be in $DAL_DATA: docs/own-texts.md names its files.
"""

import csv
import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import keeping
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import dal
from dal_runs.data import load_corpus
from dal_runs.metrics import metrics
from dal_runs.settings import configure
from dal_text.model.encoder import encoder_for
from dal_text.model.encoder_errors import SUGGESTED

IMDB_POOL, IMDB_TEST = 5000, 2500  # long texts are slow to encode
BANKING77 = "banking77_train", "banking77_test"
METHODS: dict[str, dal.Values] = dict(peer={}, encoder=dict(encoder=SUGGESTED), default={})


class Data(NamedTuple):
    pool: dal.Examples
    test: dal.Examples
    query: int


def read(name: str) -> list[dict[str, str]]:
    path = Path(os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser() / f"{name}.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@cache
def load(corpus: str, split: str) -> Data:
    if corpus == "kitchenham":  # for waits.py
        papers = read("screening_kitchenham")
        pool = [(f"{paper['title']} {paper['abstract']}", paper["label_included"]) for paper in papers]
        return Data(pool, [], query=50)
    if corpus == "banking77":
        train, test = ([(row["text"], row["category"].lower()) for row in read(name)] for name in BANKING77)
        if split == "test":
            return Data(train, test, query=100)
        train = [train[row] for row in dal.shuffled(list(range(len(train))), "validation")]
        return Data(train[2000:], train[:2000], query=100)
    parsed, texts = load_corpus(configure(dataset=corpus), raw=True)
    examples = [(text, label.lower()) for text, label in zip(texts, parsed.labels, strict=True)]
    pool, test = ([examples[at] for at in parsed.splits[name]] for name in ("pool", split))
    if corpus == "imdb":
        return Data(pool[:IMDB_POOL], test[:IMDB_TEST], query=250)
    return Data(pool, test, query=100)


def margin_sampling(vectors: np.ndarray, truth: list[str], rows: list[int], query: int) -> Any:
    """Logistic regression after 1,010 labels. It asks where the two likeliest classes are closest."""
    model = LogisticRegression(C=30, max_iter=1000)
    while True:
        model.fit(vectors[rows], [truth[row] for row in rows])
        if len(rows) >= 1010:
            return model
        probs = np.sort(model.predict_proba(vectors))
        ranked = np.argsort(probs[:, -1] - probs[:, -2], kind="stable")
        rows = [*rows, *ranked[~np.isin(ranked, rows)][:query]]


def learnt(texts: list[str], truth: list[str], known: dal.Labels, **settings: Any) -> Any:
    """The last model of `dal.learn`, with an oracle that knows the truth. Each answer is added to `known`."""

    def oracle(rows: list[int]) -> dal.Labels:
        known.update({row: truth[row] for row in rows})
        return {row: truth[row] for row in rows}

    *_, classifier = dal.learn(texts, oracle, dict(known), **settings)
    return classifier


def measure(corpus: str, split: str, method: str, seed: int) -> Iterator[keeping.Row]:
    """From 10 random labels to 1,010."""
    data = load(corpus, split)
    texts, truth = map(list, zip(*data.pool, strict=True))
    test_texts, test_truth = map(list, zip(*data.test, strict=True))
    start = dal.shuffled(list(range(len(texts))), seed, "start")[:10]
    if method == "peer":
        encode = encoder_for(SUGGESTED, dal.settle_device(configure())).encode
        model = margin_sampling(encode(texts).numpy(), truth, start, data.query)
        classes = model.classes_.tolist()
        probs_NC = torch.tensor(model.predict_proba(encode(test_texts).numpy()))
    else:
        settings = METHODS[method] | dict(query=data.query, rounds=1000 // data.query, seed=seed)
        model = learnt(texts, truth, {row: truth[row] for row in start}, **settings)
        classes = model.classes
        probs_NC = model.predict(test_texts)
    unseen = sorted(set(test_truth) - set(classes))
    probs_NC = torch.nn.functional.pad(probs_NC, (0, len(unseen)))
    measured = metrics(probs_NC, test_truth, classes + unseen)
    for metric in ("accuracy", "macro_f1", "calibration"):
        yield dict(labels=1010, metric=metric, value=round(measured[metric], 4))


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("corpora", nargs="+", choices=["banking77", "subj", "trec", "imdb"])
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags.add_argument("--split", choices=["test", "validation"], default="test")
    args = flags.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn's, at 10 labels
    runs = itertools.product(args.corpora, METHODS, args.seeds)
    keys = [dict(corpus=corpus, split=args.split, method=method, seed=seed) for corpus, method, seed in runs]
    groups = keeping.filled(args.table, keys, measure).groupby(["corpus", "split", "method", "metric"])
    print(groups.value.agg(["mean", "std", "count"]).round(4).to_string())


if __name__ == "__main__":
    sys.exit(dal.guarded("own_texts", main))
