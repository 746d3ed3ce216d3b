"""The loop on unlabelled texts, with a person or a program as its oracle."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dal
from dal_text import devices, former
from dal_text.classifier import Classifier
from dal_text.files.in_memory import GivenLabels, as_strings
from dal_text.files.spelling import class_spelling
from dal_text.method import method_of
from dal_text.model import find
from dal_text.model.encoder import encoder_for
from dal_text.settings import SIMULATION_ONLY, Settings
from dal_text.study import parse_examples, prepare


def pool_of(count: int) -> list[int]:
    """All rows, in an order in which the first are a random sample."""
    return dal.shuffled(list(range(count)), "pool")


def start_order(count: int, seed: int) -> list[int]:
    """All rows, in the random order in which they are asked about while there is no model."""
    return dal.shuffled(pool_of(count), seed, 0, "start")


def learns_from_names(s: Settings, names: Sequence[str]) -> bool:
    """Only the teacher reads names, and one name alone tells no classes apart."""
    return len(names) > 1 and s.has_teacher


class Rounds:
    """dal.py's two steps of a round, `teach` and `choose`, for a caller that decides when to take each.

    `names` are classes that were named beforehand. With two or more, a model needs no label.
    """

    def __init__(self, texts: list[str], settings: dal.Values, names: Sequence[str] = ()) -> None:
        self.settings = settings
        s = devices.settled(Settings.for_own_texts(settings))
        if s.encoder:  # refuse one that cannot work, before any other work is done
            encoder_for(s.encoder, s).encode(["a trial"])
        corpus = parse_examples([(text, "") for text in texts], s)
        corpus = corpus._replace(splits={"pool": pool_of(len(texts))})
        self.names = list(names)
        self.study = prepare(corpus, texts, s, names if learns_from_names(s, names) else ())
        self.s = replace(s, backend=dal.settle_backend(self.study.task, s))
        self.learner, self.select = method_of(self.study, self.s)
        self.last: dal.Round | None = None
        self.adopted = False  # whether the last round's model was loaded, and not trained here
        self.guesses: dal.Labels = {}  # CEAL's pseudo-labels for the next training

    def train(self, labels: dal.Labels) -> Classifier:
        dal.settle_device(self.s)  # some of what it sets holds only in the thread that calls it
        number = self.last.number + 1 if self.last else 0
        earlier = None if self.adopted else self.last
        taught = self.guesses | labels
        done = dal.teach(self.study.task, self.learner, taught, number, earlier, self.s.seed)
        self.last = done._replace(labels=labels)
        self.adopted = False
        self.guesses = {}
        return self.classifier(done)

    def classifier(self, done: dal.Round) -> Classifier:
        return Classifier(done.model, done.classes, self.study.lexicon, self.s)

    def adopt(self, model: Classifier, labels: dal.Labels) -> bool:
        """Take a stored model of these labels as round 0, if it is of today's kind and has these words."""
        if former.is_former(model._model) or model._lexicon.words != self.study.lexicon.words:
            return False
        self.last = dal.Round(0, model._model, model.classes, labels, [], {})
        self.adopted = True
        return True

    def like_the_finds(self, labels: dal.Labels) -> list[int]:
        """The next batch while the only labels are finds, and so there is no model."""
        if len(labels) == len(self.study.task.pool):
            return []
        dal.settle_device(self.s)
        no_model: Any = None
        return dal.choose(self.study.task, self.select, dal.Round(0, no_model, [], labels, [], {}), self.s)[0]

    def without_a_model(self, labels: dal.Labels) -> list[int]:
        """The next batch while there is no model."""
        if find.only_finds(labels, self.s.find):
            return self.like_the_finds(labels)
        order = start_order(len(self.study.task.pool), self.s.seed)
        return [row for row in order if row not in labels][: self.s.init or self.s.query]

    def choose(self, taken: list[int]) -> list[int]:
        """The next batch by the last round's model, from the rows that are not `taken`."""
        assert self.last
        labels = {row: self.last.labels.get(row) for row in taken}
        if len(labels) == len(self.study.task.pool):
            return []
        dal.settle_device(self.s)
        last = self.last._replace(labels=labels)
        rows, self.guesses = dal.choose(self.study.task, self.select, last, self.s)
        return rows


class RefusedAnswer(dal.UserError):
    """An oracle's answer cannot be used. `labels` holds the answers so far, to give to `learn` again."""

    def __init__(self, problem: str, labels: dal.Labels) -> None:
        super().__init__(f"{problem}; this error's `labels` has the answers so far")
        self.labels = labels


def ask(oracle: dal.Oracle, rows: list[int], given: GivenLabels, known: dal.Labels) -> bool:
    """Add the oracle's answers to `known`, and say whether it gave any. A slip is asked about again."""
    answered = False
    earlier: dict[int, str] = {}
    while rows:
        reply = oracle(rows)
        try:
            answers, refused = given.answered(reply)
            known |= answers
            given.admit(answers)
            insists = refused.items() & earlier.items()
            dal.require(not insists, f"{given.refusal(refused)}: mend it, or add it to classes=")
        except dal.UserError as error:
            raise RefusedAnswer(str(error), known) from None
        if refused:
            warnings.warn(f"{given.refusal(refused)}: asking again", stacklevel=3)
        answered |= bool(answers)
        rows, earlier = list(refused), refused
    return answered


def learn(
    texts: Sequence[str], oracle: dal.Oracle, labels: Mapping[int, str | None] | None = None, **settings: Any
) -> Iterator[Classifier]:
    """The loop with your own oracle. Yields a Classifier after each training.

    `oracle(rows)` is given positions in `texts` and returns {row: class}. It may correct earlier rows; None
    passes on a row for good; an empty answer ends the loop. `labels` are the answers known beforehand, in the
    order of asking; NaN there means not labelled yet. Beside texts in a pandas Series, labels and answers may
    be Series too, which are matched by their index. Until two classes are known, rows are chosen at random,
    or under `find` by their likeness to the finds. `settings` are the command line's. With `classes`, an
    answer that is neither among them nor in `labels` is refused, and its row is asked about again. Their
    names also teach the model, so that the first one needs no label.
    """
    dal.require(not settings.get("stop"), "`stop` is for simulations: leave the loop when `settling` says so")
    dal.require(callable(oracle), "`oracle` must be a function: known answers go in `labels`")
    unset = {name for name in ("encoder", "find") if settings.get(name) is None}
    settings = {name: value for name, value in settings.items() if name not in {*unset, *SIMULATION_ONLY}}
    if "find" in settings:
        settings["find"] = class_spelling(settings["find"])  # a class may be given as a number
    strings = as_strings(texts)
    given = GivenLabels(texts, len(strings), settings.get("blank", ()), settings.get("classes", ()))
    names = sorted(given.classes) if given.is_closed else []
    known = given.known(labels)
    rounds = Rounds(strings, settings, names)
    least = 1 if rounds.study.names else 2  # classes among the answers

    def until_enough_classes() -> bool:
        """Ask without a model for as long as is needed. False if the oracle stops."""
        while len(set(filter(None, known.values()))) < least:
            if not ask(oracle, rounds.without_a_model(known), given, known):
                return False
        return True

    def checked_oracle(rows: list[int]) -> dal.Labels:
        return dict(known) if ask(oracle, rows, given, known) and until_enough_classes() else {}

    if rounds.study.names or until_enough_classes():
        yield rounds.train(dict(known))
        method = rounds.learner, rounds.select
        later = dal.rounds(rounds.study.task, method, [], checked_oracle, rounds.s, rounds.last)
        yield from map(rounds.classifier, later)
