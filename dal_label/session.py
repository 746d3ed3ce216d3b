"""One person's work on one folder. Every rule of labelling is here or below, and no front end has its own.

    with Session.open(folder, file, Options(classes=["bug", "other"])) as session:
        session.learning.train_in_background()  # or call `train` and `choose` between batches
        for item in session.answers.next_batch():
            session.answers.give(item.id, "bug", item.votes, offered=True)

A session prints nothing. Its parts, in `work/`, return data, raise `UserError` for a person's mistake, and
pass all else that there is to say, as `Notice`s, to its listener. Any thread may call any method. Those that
use the model are slow and wait for each other; the others do not wait for them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import dal
from dal import require
from dal_label.rows import FileRows
from dal_label.status import Status
from dal_label.store import folder, settings
from dal_label.store.job import Job
from dal_label.store.settings import Options
from dal_label.store.sheets import Sheets, find_sheets
from dal_label.training import is_current, stored_model
from dal_label.work.answering import Answering
from dal_label.work.audit import NO_AUDIT, Audit
from dal_label.work.learning import Learning
from dal_label.work.results import Outcome
from dal_label.work.sheets import SheetWriting
from dal_label.work.state import Item, State
from dal_label.work.texts import Lookup
from dal_text.classifier import Classifier
from dal_text.files.source import Files
from dal_text.messages import Listener, Notice, listening

__all__ = ["Item", "Session", "current"]

NO_OPTIONS = Options()


class Session(AbstractContextManager["Session"]):
    """Get one from `open`, `resume` or `answers_only`, and close it, as it holds the folder's lock.

    Only `open` reads the file's rows, which `texts.origin`, `texts.search` and `results.export` need.
    """

    def __init__(self, options: Options, listener: Listener | None) -> None:
        self.options = options
        self.notices: list[Notice] = []  # all so far
        self._listener = listener
        self._exit = ExitStack()

    def _tell(self, notice: Notice) -> None:
        self.notices.append(notice)
        if self._listener:
            self._listener(notice)

    # ---- Opening and closing

    @classmethod
    def open(
        cls, out: Path, file: Files, options: Options = NO_OPTIONS, listener: Listener | None = None,
        *, for_audit: bool = False,
    ) -> Session:  # fmt: skip
        """Label `file`, which becomes the folder's. For an audit, it must hold the folder's texts already."""
        session = cls(options, listener)
        with session._opening():
            before = folder.read_only(out)
            chosen = settings.checked_over_folder(before, options.settings)
            reading = folder.reading_of(file, options.reading, before)
            require(not (for_audit and chosen.get("find")), NO_AUDIT)
            rows = FileRows(folder.open_table(file, reading, before, options.classes))
            table, contents = rows.table, rows.contents
            hints = folder.remark_on_reading(table, before)
            if for_audit:
                folder.require_own_texts(file, contents, before)
            log = session._exit.enter_context(folder.locked(out))
            job = Job(contents, log)
            job.declare(options.classes)
            folder.remark_on_other_file(file, contents, log)
            folder.remember(log, table, reading, contents)
            log.add(*hints)
            if chosen.get("find"):
                chosen["find"] = settings.wanted_class(chosen["find"], job)
            session._start(job, chosen, rows)
            session._read_sheets()
            if not for_audit:
                job.remark_on_unused()
                session.learning.mention_encoder()
        return session

    @classmethod
    def resume(
        cls, out: Path, file: Files | None = None, options: Options = NO_OPTIONS,
        listener: Listener | None = None,
    ) -> Session:  # fmt: skip
        """Go on with the folder's copy of its texts. A folder that is in use or read-only is only read.

        One that has no copy takes its texts from `file`.
        """
        folder.require_answers(out)
        session = cls(options, listener)
        with session._opening():
            model = stored_model(out, options.device)
            try:
                log = session._exit.enter_context(folder.locked(out))
            except folder.Unavailable:
                log = folder.read_only(out)
            sample = model.notes.get("sample", []) if model else []
            job = Job(folder.stored_texts(log, file, options, sample), log)
            job.declare(options.classes)
            session._start(job, settings.over_folder(log, options.settings))
            session._read_sheets()
            job.remark_on_unused()
            session.learning.trainer.load(model)
        return session

    @classmethod
    def answers_only(cls, out: Path, listener: Listener | None = None) -> Session:
        """Enough for `rename`: no sheet or model is read, so none can stand in its way."""
        folder.require_answers(out)
        session = cls(NO_OPTIONS, listener)
        with session._opening():
            log = session._exit.enter_context(folder.locked(out))
            copy = folder.copied(log)
            keys = folder.plain_contents(dict.fromkeys(log.votes, ""))
            contents = folder.with_current_labels(copy, log, {}, []) if copy else keys
            session._start(Job(contents, log), settings.over_folder(log, {}))
        return session

    @contextmanager
    def _opening(self) -> Iterator[None]:
        with listening(self._tell), self._exit:
            yield
            self._exit = self._exit.pop_all()  # only a failure lets go of the folder

    def _start(self, job: Job, chosen: dal.Values, rows: FileRows | None = None) -> None:
        job.wanted = chosen.get("find", "")
        blank = self.options.reading.get("blank") or job.log.source.get("reading", {}).get("blank", [])
        self._stored_sheets = Sheets(job, self.options.sheet_encoding, blank)
        self._state = state = State(job, rows, self._tell)
        self.texts = Lookup(state)
        self.audit = Audit(state)
        self.learning = Learning(state, chosen)
        self.answers = Answering(state, self.learning)
        self.sheets = SheetWriting(state, self._stored_sheets, self.answers, self.learning, self.audit)
        self.results = Outcome(state, self.learning, self.options)

    def _read_sheets(self) -> None:
        job = self._state.job
        self._stored_sheets.collect()
        job.log.add(*job.new_shortcuts(job.classes()))
        self.answers.tell_meanings()

    def close(self) -> None:
        """Take no more answers, wait for a training that has begun, and let go of the folder."""
        with self._state.lock:
            self._state.closed = True
        self.learning.finish()
        with self._state.lock:
            self._state.job.log.file = None
            self._exit.close()

    def __exit__(self, *error: object) -> None:
        self.close()

    # ---- How things stand

    @property
    def folder(self) -> Path:
        return self._state.job.log.path.parent

    @property
    def writable(self) -> bool:
        return self._state.writable

    @property
    def wanted(self) -> str | None:
        """The class of --find."""
        return self._state.job.wanted or None

    def status(self) -> Status:
        with self._state.lock:
            job, rows, trainer = self._state.job, self._state.file_rows, self.learning.trainer
            counts, audited, taught = Counter(job.known.values()), job.audited(), job.taught()
            audit_left = sum(key not in job.known for key in audited)
            has_two_classes = len(set(taught.values())) > 1
            names = [] if has_two_classes else trainer.names()
            return Status(
                version=job.log.version,
                texts=len(job.keys),
                labels={name: counts[name] for name in job.classes()},
                taught=len(taught),
                trainable=has_two_classes or bool(names),
                names=len(names),
                has_model=trainer.model is not None,
                skipped=counts[None] - len(job.disputed),
                disputes=len(job.disputed),
                left=len(job.keys) - len(job.known) - audit_left,
                audit_size=len(audited),
                audit_labelled=sum(bool(job.known.get(key)) for key in audited),
                audit_left=audit_left,
                settling=trainer.settling(),
                changes=trainer.notes.get("changes", []),
                screening=self._state.screening(),
                training=self.learning.is_training(),
                failure=self.learning.failure,
                file_changed=rows is not None and rows.have_changed(),
                lost=job.log.lost(),
            )


def current(out: Path, file: Files, options: Options, listener: Listener) -> tuple[Classifier | None, Job]:
    """The model of any folder, with its answers. The folder is locked and written to only if it has news."""
    log = folder.read_only(out)
    job = Job(folder.copied(log) or folder.NO_TEXTS, log, log.settings.get("find", ""))
    encoder = options.settings.get("encoder")
    drops_encoder = encoder == "none" and bool(log.settings.get("encoder"))
    encoder = None if encoder == "none" else encoder
    if not log.path.exists():  # a simulation's
        return Classifier.load(out, options.device, encoder), job
    with listening(listener):
        news = folder.source_changed(log) or job.disputed or any(map(log.may_have_news, find_sheets(log)))
    model = None if news or drops_encoder else stored_model(out, options.device, encoder)
    if model and is_current(model, log, map(job.class_of, options.classes)):
        return model, job
    del model
    with Session.resume(out, file, options, listener) as session:
        return session.learning.model(), session._state.job
