"""The plain methods that --encoder and --find have to beat. Each yields its labelled rows and its model."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

Rounds = Iterator[tuple[list[int], Any]]


def loop(model: Any, score: Any, points: Any, truth: Sequence[str], start: list[int], query: int) -> Rounds:
    """Train, then label the `query` rows of the whole pool that score highest."""
    rows = start
    while True:
        model.fit(points[rows], [truth[row] for row in rows])
        yield rows, model
        known = set(rows)
        ranked = np.argsort(-score(points), kind="stable").tolist()
        rows = [*rows, *itertools.islice((row for row in ranked if row not in known), query)]


def margin_sampling(vectors: np.ndarray, truth: Sequence[str], start: list[int], query: int) -> Rounds:
    """Logistic regression on an encoder's vectors. It asks where the two likeliest classes are closest."""
    model = LogisticRegression(C=30, max_iter=1000)

    def closeness(points: np.ndarray) -> np.ndarray:
        probs = np.sort(model.predict_proba(points))
        return probs[:, -2] - probs[:, -1]

    return loop(model, closeness, vectors, truth, start, query)


def likeliest_first(texts: Sequence[str], truth: Sequence[str], start: list[int], query: int) -> Rounds:
    """A balanced linear SVM on the TF-IDF of words and pairs. It asks for the last of two classes."""
    points = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
    model = LinearSVC(C=0.1, class_weight="balanced", random_state=0)
    return loop(model, model.decision_function, points, truth, start, query)
