"""Runs dal.py's `measured` for one run folder: stores each round, and resumes after the last stored one."""

from __future__ import annotations

from collections.abc import Iterator

import dal
from dal import Labels, Learner, Round, Row, Study, Values, require, teach
from dal_runs.application import application
from dal_runs.folders import Run
from dal_runs.methods import method_of
from dal_runs.models import load_model, restore, save_model, state
from dal_runs.settings import Settings


def resume(run: Run, study: Study, learner: Learner, stored: Values) -> Round:
    """The round that the folder's model is from. A model of the user's is trained again."""
    s = run.settings
    number = stored["notes"]["round"]
    require(number < len(run.rows), f"{run.folder} lacks rounds: restore it, or use another --out")

    def labels(n: int) -> Labels:
        """The answers up to round n."""
        return study.corpus.oracle([at for row in run.rows[: n + 1] for at in row["queried"]])

    if s.learner == "lstm":
        model = application().restore(stored, s) if s.adapted else restore(stored, s)
        return Round(number, model, stored["classes"], labels(number), [], {})
    last = None
    if s.loop == "continuous":
        for n in range(number):
            last = teach(study.task, learner, labels(n), n, last, s.seed)
    last = teach(study.task, learner, stored["notes"]["guesses"] | labels(number), number, last, s.seed)
    return last._replace(labels=labels(number))


def finds(done: Round, study: Study, s: Settings) -> Row:
    """Under --find, how many of the pool's wanted texts have been queried."""
    if not s.find:
        return {}
    name = application().class_name(s.find)
    wanted = [at for at in study.task.pool if study.corpus.labels[at].lower() == name]
    found = sum(at in done.labels for at in wanted)
    return dict(found=found, found_share=round(found / len(wanted), 4))


def simulation(run: Run, study: Study) -> Iterator[Row]:
    """Add the missing rows. A row is stored before its model: after a kill between, the round is redone."""
    s, folder, rows = run
    stored = load_model(folder) if (folder / "model.pt").exists() or len(rows) > 1 else {}
    notes = stored.get("notes", dict(round=-1, predictions=[]))
    finished = dal.last_round(study, s) <= notes["round"] < len(rows)
    _, settled = dal.settling(notes["predictions"])
    if finished or (s.stop and settled):
        return
    learner, select = method_of(study, s)
    last = resume(run, study, learner, stored) if stored else None
    del rows[notes["round"] + 1 :]
    for row, done, predictions in dal.measured(study, (learner, select), s, last, notes["predictions"]):
        rows.append(row | finds(done, study, s))
        dal.write_rows(folder, rows)
        notes = dict(round=done.number, predictions=predictions, guesses=done.guesses)
        save_model(folder, state(done.model) | dict(classes=done.classes, notes=notes), study.lexicon, s)
        yield rows[-1]
