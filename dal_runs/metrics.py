"""Measures a run's rounds, with the corpus's own labels as the truth."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import dal
from dal import Experiment, Method, Oracle, Round, Row, Study


def macro_f1(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """The mean F1 of the classes that are present or predicted."""
    hits = Counter(true for true, guess in zip(truth, predicted, strict=True) if true == guess)
    mentions = Counter(truth) + Counter(predicted)
    return sum(2 * hits[name] / mentions[name] for name in sorted(mentions)) / len(mentions)


def metrics(probs_NC: Tensor, truth: list[str], classes: list[str]) -> Row:
    """The calibration error is the mean gap between confidence and accuracy, in ten bins of confidence."""
    confidence_N, class_N = probs_NC.max(-1)
    right_N = class_N == torch.tensor([classes.index(label) for label in truth])
    gaps = (confidence_N * 10).long().clamp(max=9).bincount(confidence_N - right_N.float())
    present = Counter(truth)
    hits = Counter(itertools.compress(truth, right_N.tolist()))
    return dict(
        accuracy=hits.total() / len(truth),
        tested=len(truth),
        calibration=round(float(gaps.abs().sum()) / len(truth), 4),
        majority=round(max(present.values()) / len(truth), 4),
        macro_f1=round(macro_f1(truth, [classes[c] for c in class_N.tolist()]), 4),
        recall={name: round(hits[name] / present[name], 4) for name in sorted(present)},
    )


def measure(done: Round, study: Study, tested: list[int], s: Experiment) -> Row:
    """A round's metrics on the rows `tested`."""
    truth = study.corpus.labels
    row: Row = dict(round=done.number, labels=len(done.labels))
    texts, answers = study.task.texts[tested], [truth[at] for at in tested]
    if both := getattr(done.model, "with_and_without_linear", None):
        probs_NC, lstm_NC = both(texts)
        row["lstm_accuracy"] = metrics(lstm_NC, answers, done.classes)["accuracy"]
    else:
        probs_NC = done.model.predict(texts)
    row |= metrics(probs_NC, answers, done.classes)
    if s.loop == "ceal":
        right = [guess == truth[at] for at, guess in done.guesses.items()]
        row |= dict(pseudo_labels=len(right), pseudo_accuracy=sum(right) / len(right) if right else None)
    return row


def timed(seconds: dict[str, float], name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    """Call `work`, and record how long it took in `seconds[name]`."""
    began = time.perf_counter()
    result = work(*arguments)
    seconds[name] = round(time.perf_counter() - began, 3)
    return result


def measured(
    study: Study, method: Method, oracle: Oracle, s: Experiment,
    last: Round | None, ends_early: Callable[[Round], bool],
) -> Iterator[tuple[Row, Round]]:  # fmt: skip
    """Run one experiment, from the round `last` if one is given, and yield each round with its row."""
    learner, select = method
    seconds = {"score": 0.0}
    method = partial(timed, seconds, "train", learner), partial(timed, seconds, "score", select)
    start = dal.start_set(study.task.pool, study.corpus.labels, s.init, s.seed)
    for done in dal.rounds(study.task, method, start, oracle, s, last):
        with dal.stream(s.seed, done.number, "test"):
            final = ends_early(done) or done.number == dal.last_round(study, s)
            row = timed(seconds, "test", measure, done, study, dal.tested_rows(study, s, final), s)
        yield row | dict(seconds=dict(seconds), queried=done.queried), done
        if final:
            return
