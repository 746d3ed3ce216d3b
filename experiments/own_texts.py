"""The table of docs/own-texts.md: `dal.learn` with its defaults, beside the peers, from the same start sets.

    python experiments/own_texts.py docs/results/own-texts.csv banking77 subj trec imdb

Each finished run is added to the table, and is not run again. Change a default on `--split validation`, with
seeds from 10 on. BANKING77's and the screening files must be in $DAL_DATA: docs/own-texts.md names them.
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
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import dal
from dal_runs.data import load_corpus
from dal_runs.settings import configure
from dal_text.model.encoder import SUGGESTED, encoder_for

IMDB_POOL, IMDB_TEST = 5000, 2500  # long texts are slow to encode
BANKING77 = "banking77_train", "banking77_test"
WANTED = "1"
Figures = Iterator[tuple[int, str, float]]  # the number of labels, a metric, and its value
Rounds = Iterator[tuple[list[int], Any]]  # a method's labelled rows, and its model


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
    if corpus in SCREENING:
        papers = read(f"screening_{corpus.replace('-', '_')}")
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


def peer_loop(model: Any, score: Any, points: Any, truth: list[str], start: list[int], query: int) -> Rounds:
    """Train, then label the `query` rows of the whole pool that score highest."""
    rows = start
    while True:
        model.fit(points[rows], [truth[row] for row in rows])
        yield rows, model
        known = set(rows)
        ranked = np.argsort(-score(points), kind="stable").tolist()
        rows = [*rows, *itertools.islice((row for row in ranked if row not in known), query)]


def margin_sampling(vectors: np.ndarray, truth: list[str], start: list[int], query: int) -> Rounds:
    """Logistic regression on an encoder's vectors. It asks where the two likeliest classes are closest."""
    model = LogisticRegression(C=30, max_iter=1000)

    def closeness(points: np.ndarray) -> np.ndarray:
        probs = np.sort(model.predict_proba(points))
        return probs[:, -2] - probs[:, -1]

    return peer_loop(model, closeness, vectors, truth, start, query)


def likeliest_first(texts: list[str], truth: list[str], start: list[int], query: int) -> Rounds:
    """A balanced linear SVM on the TF-IDF of words and pairs. It asks for the last of two classes."""
    points = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
    model = LinearSVC(C=0.1, class_weight="balanced", random_state=0)
    return peer_loop(model, model.decision_function, points, truth, start, query)


def learning(texts: list[str], truth: list[str], known: dal.Labels, **settings: Any) -> Rounds:
    """`dal.learn` with an oracle that knows the truth. Each answer is added to `known`."""

    def oracle(rows: list[int]) -> dal.Labels:
        known.update({row: truth[row] for row in rows})
        return {row: truth[row] for row in rows}

    for classifier in dal.learn(texts, oracle, dict(known), **settings):
        yield list(known), classifier


def classify(data: Data, method: str, seed: int) -> Figures:
    """From 10 random labels to 1,010."""
    texts, truth = map(list, zip(*data.pool, strict=True))
    test_texts, test_truth = map(list, zip(*data.test, strict=True))
    start = dal.shuffled(list(range(len(texts))), seed, "start")[:10]
    if method == "peer":
        encode = encoder_for(SUGGESTED, dal.settle_device(configure())).encode
        rounds = margin_sampling(encode(texts).numpy(), truth, start, data.query)
        rows, model = next(done for done in rounds if len(done[0]) == 1010)
        classes = model.classes_.tolist()
        probs_NC = torch.tensor(model.predict_proba(encode(test_texts).numpy()))
    else:
        settings = SETTINGS[method] | dict(query=data.query, rounds=1000 // data.query, seed=seed)
        *_, (rows, model) = learning(texts, truth, {row: truth[row] for row in start}, **settings)
        classes = model.classes
        probs_NC = model.predict(test_texts)
    unseen = sorted(set(test_truth) - set(classes))
    probs_NC = torch.nn.functional.pad(probs_NC, (0, len(unseen)))
    measured = dal.metrics(probs_NC, test_truth, classes + unseen)
    for metric in ("accuracy", "macro_f1", "calibration"):
        yield len(rows), metric, measured[metric]


def screen(data: Data, method: str, seed: int) -> Figures:
    """From one wanted text and nine others. Without --find, it ends at 210 labels and predicts the file."""
    texts, truth = map(list, zip(*data.pool, strict=True))
    order = dal.shuffled(list(range(len(truth))), seed, "start")
    wanted = [row for row in order if truth[row] == WANTED]
    start = wanted[:1] + [row for row in order if truth[row] != WANTED][:9]
    if method == "peer":
        rounds = likeliest_first(texts, truth, start, data.query)
    else:
        settings = SETTINGS[method] | dict(query=data.query, rounds=4 if method == "default" else 10)
        rounds = learning(texts, truth, {row: truth[row] for row in start}, seed=seed, **settings)
    for rows, model in itertools.islice(rounds, 11):
        if len(rows) in (210, 510):
            yield len(rows), "found", len(set(rows) & set(wanted)) / len(wanted)
        if len(rows) == 210 and method == "default":
            predicted = [model.classes[c] for c in model.predict(texts).argmax(-1)]
            called = {row for row, label in enumerate(predicted) if label == WANTED}
            yield 210, "predicted", len(called)
            yield 210, "predicted_right", len(called & set(wanted))
            yield 210, "predicted_unlabelled", len(called - set(rows))
            yield 210, "predicted_unlabelled_right", len(called & set(wanted) - set(rows))


SETTINGS: dict[str, dal.Values] = dict(default={}, encoder=dict(encoder=SUGGESTED), find=dict(find=WANTED))
SETTINGS["find-encoder"] = SETTINGS["find"] | SETTINGS["encoder"]
SCREENING = ["kitchenham", "bannach-brown"]
# Each corpus's experiment, its methods, and its number of seeds.
PLANS = dict.fromkeys(["banking77", "subj", "trec", "imdb"], (classify, ["peer", "encoder", "default"], 3))
PLANS["kitchenham"] = screen, ["peer", "find", "find-encoder", "default"], 5
PLANS["bannach-brown"] = screen, ["peer", "find", "find-encoder"], 5


def measure(corpus: str, split: str, method: str, seed: int) -> Iterator[keeping.Row]:
    for labels, metric, value in PLANS[corpus][0](load(corpus, split), method, seed):
        yield dict(labels=labels, metric=metric, value=round(value, 4))


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("corpora", nargs="+", choices=PLANS)
    flags.add_argument("--methods", nargs="+", choices=["peer", *SETTINGS], help="default: all")
    flags.add_argument("--seeds", nargs="+", type=int, help="default: 0 to 2, and for screening 0 to 4")
    flags.add_argument("--split", choices=["test", "validation"], default="test")
    args = flags.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn's, at 10 labels
    keys = []
    for corpus in args.corpora:
        _, methods, seeds = PLANS[corpus]
        split = "pool" if corpus in SCREENING else args.split
        for method, seed in itertools.product(args.methods or methods, args.seeds or range(seeds)):
            keys += [dict(corpus=corpus, split=split, method=method, seed=seed)] if method in methods else []
    table = keeping.filled(args.table, keys, measure)
    groups = table.groupby(["corpus", "split", "method", "labels", "metric"])
    print(groups.value.agg(["mean", "std", "count"]).round(4).to_string())


if __name__ == "__main__":
    sys.exit(dal.guarded("own_texts", main))
