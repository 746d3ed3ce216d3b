"""Makes the rounds of one run folder: stores each round, and resumes after the last stored one."""

import math
from collections.abc import Iterator
from functools import partial

import dal
from dal import Labels, Learner, Round, Row, Study, Values, require, teach
from dal_runs.folders import Run, write_rows
from dal_runs.metrics import measured
from dal_runs.protocols import Stability, Untrained, oracle_of, round_zero, without_untrained
from dal_runs.settings import RunSettings
from dal_runs.tested import on_sample, with_sample
from dal_text.files.spelling import class_name
from dal_text.method import method_of
from dal_text.selections import Scores
from dal_text.storing import load_model, restore, save_model, state
from dal_text.study import StorableStudy


def resume(run: Run, study: Study, learner: Learner, stored: Values) -> Round:
    """The round that the folder's model is from. A model of the user's is trained again."""
    s = run.settings
    number = stored["notes"]["round"]
    require(number < len(run.rows), f"{run.folder} lacks rounds: restore it, or use another --out")
    oracle = oracle_of(study, s)

    def labels(n: int) -> Labels:
        """The answers up to round n."""
        return dict(oracle([at for row in run.rows[: n + 1] for at in row["queried"]]))

    if s.learner == "lstm":
        return Round(number, restore(stored, s), stored["classes"], labels(number), [], {})
    last = None
    if s.loop == "continuous":
        for n in range(s.first_trained, number):
            last = teach(study.task, learner, labels(n), n, last, s.seed)
    last = teach(study.task, learner, stored["notes"]["guesses"] | labels(number), number, last, s.seed)
    return last._replace(labels=labels(number))


def finds(done: Round, study: Study, s: RunSettings) -> Row:
    """Under --find, how many of the pool's wanted texts have been queried."""
    if not s.find:
        return {}
    name = class_name(s.find)
    wanted = [at for at in study.task.pool if class_name(study.corpus.labels[at]) == name]
    found = sum(at in done.labels for at in wanted)
    return dict(found=found, found_share=round(found / len(wanted), 4))


class RecordedSelection:
    """A selection that keeps, for its latest rows, their scores and the classes that the model predicted."""

    def __init__(self, select: dal.Selection, scores: Scores, task: dal.Task, s: RunSettings) -> None:
        self.select = select
        self.scores = scores  # `select` fills them in
        self.task = task
        self.s = s
        self.record: Row = {}

    def __call__(self, candidates: dal.Candidates, count: int) -> list[int]:
        self.scores.clear()
        rows = self.select(candidates, count)
        last = candidates.last
        with dal.stream(self.s.seed, last.number, "queried"):
            class_N = last.model.predict(self.task.texts[rows]).argmax(-1)
        scores = [self.scores.get(row, math.nan) for row in rows]
        self.record = dict(
            scores=[float(f"{score:.6g}") if math.isfinite(score) else None for score in scores],
            predicted=[None if isinstance(last.model, Untrained) else last.classes[c] for c in class_N],
        )
        if self.s.loop == "ceal":
            bits_N = dal.uncertainty_in_bits(candidates.probs_TNC, self.s)
            self.record["least_uncertainty"] = float(f"{bits_N.min():.3g}")
        return rows


def simulation(run: Run, study: StorableStudy) -> Iterator[Row]:
    """Add the missing rows. A row is stored before its model: after a kill between, the round is redone."""
    s, folder, rows = run
    stored = load_model(folder) if (folder / "model.pt").exists() or len(rows) > s.first_trained + 1 else {}
    notes = stored.get("notes", dict(round=-1, predictions=[]))
    finished = dal.last_round(study, s) <= notes["round"] < len(rows)
    stability = Stability(study.task, notes["predictions"], s.stop)
    if finished or stability.has_stopped():
        return
    scores: Scores = {}
    learner, select = method_of(study, s, scores)
    selection = RecordedSelection(select, scores, study.task, s)
    last = resume(run, study, learner, stored) if stored else None
    rows[:] = map(on_sample, rows[: notes["round"] + 1])  # none of them is the last any more

    def add(row: Row, done: Round) -> None:
        row = with_sample(row, done, study, s) | stability.row() | selection.record
        if s.label_noise:
            row["wrong_labels"] = sum(label != study.corpus.labels[at] for at, label in done.labels.items())
        rows.append(row | finds(done, study, s))
        write_rows(folder, rows)

    if not s.init and not last:
        row, last = round_zero(study, learner, s)
        add(row, last)
        yield rows[-1]
    method = partial(without_untrained, learner), selection
    for row, done in measured(study, method, oracle_of(study, s), s, last, stability.ends_after):
        add(row, done)
        notes = dict(round=done.number, predictions=stability.predictions, guesses=done.guesses)
        save_model(folder, state(done.model) | dict(classes=done.classes, notes=notes), study.lexicon, s)
        yield rows[-1]
