"""One person's work on one folder. Every rule of labelling is here or below, and no front end has its own.

    with Session.open(folder, file, Options(classes=["bug", "other"])) as session:
        session.train_in_background()           # or call `train` and `choose` between batches
        for item in session.next_batch():
            session.answer(item.id, "bug", item.votes, offered=True)

A session prints nothing. Its methods return data, raise `UserError` for a person's mistake, and pass all else
that there is to say, as `Notice`s, to its listener. Any thread may call any method. Those under "The model"
are slow and wait for each other; the others do not wait for them.
"""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import dal
from dal import require
from dal_label import audit, report
from dal_label.predictions import Labelled, check_output
from dal_label.report import Doubt
from dal_label.rows import FileRows, Origin
from dal_label.status import Screening, Status, meanings, put_aside, screening
from dal_label.store import folder, settings
from dal_label.store.answers import Votes
from dal_label.store.job import Job
from dal_label.store.settings import Options
from dal_label.store.sheets import Sheets, find_sheets
from dal_label.training import Trained, Trainer, is_current, stored_model
from dal_text.classifier import Classifier
from dal_text.files.source import Files
from dal_text.files.spelling import Spellings, class_spelling, seems_blank
from dal_text.messages import Listener, Notice, listening, remark, unknown_class, working
from dal_text.rounds import start_order

MANY_CLASSES = 10  # from here on, guesses save time, and an encoder pays
ENCODER_HINT = "With this many classes, --encoder NAME_OR_FOLDER usually learns much faster: see --help."
NO_OPTIONS = Options()


class Item(NamedTuple):
    """A text, and what is known of it."""

    id: str
    text: str
    label: str | None  # None if it is unanswered, skipped or disputed
    votes: Votes  # with the file's labels, unless an answer has replaced them
    in_file: bool  # whether the votes are the file's alone
    audited: bool

    @classmethod
    def of(cls, job: Job, key: str, audited: bool) -> Item:
        in_file = bool(job.given(key)) and not job.turn(key)
        return cls(job.ids[key], job.texts[key], job.label(key), job.votes(key), in_file, audited)

    @property
    def is_answered(self) -> bool:
        """Whether it has answers, or a skip, and they agree."""
        return len(set(self.votes.values())) == 1


class Renamed(NamedTuple):
    old: list[str]
    new: str
    labels: int
    merged: bool


class Sheet(NamedTuple):
    path: Path
    texts: int


class Session(AbstractContextManager["Session"]):
    """Get one from `open`, `resume` or `answers_only`, and close it, as it holds the folder's lock."""

    _rows: FileRows  # only from `open`, and so are `origin`, `search` and `export`

    def __init__(self, options: Options, listener: Listener | None) -> None:
        self.options = options
        self.notices: list[Notice] = []  # all so far
        self._listener = listener
        self._lock = threading.RLock()  # on the answers
        self._exit = ExitStack()
        self._closed = False
        self._background: ThreadPoolExecutor | None = None
        self._training: Future[None] | None = None  # the last that was asked of it
        self._failure = ""
        self._unlearnt = 0  # answers since a training in the background was last asked for
        self._undone: list[str] = []
        self._out_of_order: set[str] = set()  # texts that were offered as they kept a screening from stopping
        self._passed: set[str] = set()  # those of them that were put aside again
        self._meanings = ""  # of a screening's classes, as they were last told
        self._screened: tuple[int, Screening] | None = None  # with the log's version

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
            require(not (for_audit and chosen.get("find")), audit.NO_AUDIT)
            session._rows = FileRows(folder.open_table(file, reading, before, options.classes))
            table, contents = session._rows.table, session._rows.contents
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
            session._start(job, chosen)
            session._read_sheets()
            if not for_audit:
                job.remark_on_unused()
                session._mention_encoder()
        return session

    @classmethod
    def resume(
        cls, out: Path, file: Files | None = None, options: Options = NO_OPTIONS,
        listener: Listener | None = None,
    ) -> Session:  # fmt: skip
        """Go on with the folder's copy of its texts. A folder that is in use or read-only is only read.

        A folder of dal 0.1 or 0.2 has no copy, and takes its texts from `file`.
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
            session._trainer.load(model)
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

    def _start(self, job: Job, chosen: dal.Values) -> None:
        self._job, self._log = job, job.log
        job.wanted = chosen.get("find", "")
        self._trainer = Trainer(job, chosen, self._lock)
        self._random_order = [job.keys[row] for row in start_order(len(job.keys), chosen.get("seed", 0))]
        blank = self.options.reading.get("blank") or job.log.source.get("reading", {}).get("blank", [])
        self._sheets = Sheets(job, self.options.sheet_encoding, blank)

    def _read_sheets(self) -> None:
        self._sheets.collect()
        self._log.add(*self._job.new_shortcuts(self._job.classes()))
        self._tell_meanings()

    def _tell_meanings(self) -> None:
        told, self._meanings = self._meanings, meanings(self._job)
        if self._meanings not in ("", told):
            remark(self._meanings)

    def close(self) -> None:
        """Take no more answers, wait for a training that has begun, and let go of the folder."""
        with self._lock:
            self._closed = True
        if self._background:
            self._background.shutdown(cancel_futures=True)
        with self._lock:
            self._log.file = None
            self._exit.close()

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def folder(self) -> Path:
        return self._log.path.parent

    @property
    def writable(self) -> bool:
        return bool(self._log.file) and not self._closed

    @property
    def wanted(self) -> str | None:
        """The class of --find."""
        return self._job.wanted or None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock, listening(self._tell):
            require(self.writable, f"{self.folder} is in use, read-only or closed: nothing was saved")
            yield

    # ---- Texts

    def _key(self, id_: str) -> str:
        require(id_ in self._job.by_id, f"no text has the id {id_!r:.40}: it may have left the file")
        return self._job.key_of(self._job.by_id[id_])

    def _items(self, keys: Iterable[str]) -> list[Item]:
        with self._lock:
            audited = set(self._job.audited())
            return [Item.of(self._job, key, key in audited) for key in keys]

    def item(self, id_: str) -> Item:
        return self._items([self._key(id_)])[0]

    def origin(self, item: Item) -> Origin:
        """A text's title, line breaks and other columns."""
        return self._rows.origin(self._key(item.id))

    def next_batch(self) -> list[Item]:
        """The texts to ask about, at once, and the same until answers or a new choice change them.

        First come those whose answers were undone, then any that alone keep a screening from stopping, then
        the model's choice, and while that is short, random ones. The batch is empty only if no text is left.
        """
        with self._lock:
            undone = [key for key in reversed(self._undone) if self._job.is_open(key)]
            due = [key for key in self._due() if key not in self._passed]
            self._out_of_order.update(due)
            return self._items(dict.fromkeys(undone + due) if due else self._next_keys(without=()))

    def _due(self) -> list[str]:
        found = self._screening()
        return found.due if found else []

    def _next_keys(self, without: Container[str]) -> list[str]:
        batch: dict[str, None] = {}
        for key in itertools.chain(reversed(self._undone), self._trainer.chosen, self._random_order):
            if self._job.is_open(key) and key not in without:
                batch[key] = None
            if len(batch) == self._trainer.settings["query"]:
                break
        return list(batch)

    def likeliest(self, item: Item) -> list[str]:
        """The model's classes for a text, the likeliest first. None in an audit, which guesses would sway."""
        if item.audited:
            return []
        key = self._key(item.id)
        names = self._trainer.chosen.get(key) or self._trainer.rank([key])[0]
        with self._lock:
            offered = set(self.classes())
            return [name for name in self._trainer.renamed(names) if name in offered]

    def search(self, words: str, limit: int = 50) -> list[Item]:
        """The text with this id, or those whose rows hold all of the words, the best first."""
        return self._items(self._job.present([words.strip()]) or self._rows.search(words, limit))

    def answered(self, limit: int = 50, label: str = "", in_file: bool = False) -> list[Item]:
        """The texts that were answered or skipped, the latest first; or those whose label is the file's.

        With `label`, only those of that class.
        """
        with self._lock:
            job = self._job
            keys = job.latest_answers()
            if in_file:
                keys = (key for key in job.contents.texts if job.known.get(key) and not job.turn(key))
            keys = (key for key in keys if not label or job.known[key] == label)
            return self._items(itertools.islice(keys, limit))

    def last_answer(self, audit: bool = False) -> Item | None:
        """The latest answer or skip, of the audit or of the labelling."""
        with self._lock:
            items = (self._items([key])[0] for key in self._job.latest_answers())
            return next((item for item in items if item.audited == audit), None)

    def disputes(self) -> list[Item]:
        """The texts whose labels disagree. An `answer` settles one."""
        return self._items(self._job.disputed)

    def put_aside(self) -> list[Item]:
        """The skipped texts and, in a screening, all others that were offered and are not decided."""
        with self._lock:
            return self._items(put_aside(self._job))

    # ---- Answers and classes

    def classes(self) -> list[str]:
        with self._lock:
            return self._job.classes()

    def undecided_classes(self) -> list[str]:
        with self._lock:
            return self._job.undecided_classes()

    def keys(self) -> dict[str, str]:
        """Each class with the key that it has for good, or with "" if the keys ran out."""
        with self._lock:
            return {name: self._log.shortcuts.get(name, "") for name in self.classes()}

    def class_for(self, typed: str) -> str:
        """The class, old or new, that a person means by these characters. It is empty if they are blank."""
        with self._lock:
            classes = self.classes()
            name = typed if typed in Spellings(classes) else dal.printable(typed)
            return self._job.current_name(class_spelling(name), classes)

    def answer(self, id_: str, label: str | None, seen: Votes | None = None, offered: bool = False) -> Item:
        """Give a text a class in place of all its labels, or skip it with None, which erases no label.

        The answer is on disk when this returns. If it raises, nothing has changed. `seen` is the `votes` that
        the person was shown: no label that has come since, as from a second window, is replaced. `offered`
        says that the text came from `next_batch` or `audit_batch`, and was not sought out.
        """
        with self._changing():
            job, key, item = self._job, self._key(id_), self.item(id_)
            if label is not None:
                label = self.class_for(label)
                require(label, "the class is blank: give it a name, or skip the text")
                is_placeholder = label not in (classes := job.classes()) and seems_blank(label, classes)
                fix = "skip the text, choose another name, or start dal with it in --classes"
                require(self.wanted or not is_placeholder, f"{label!r} may mean unlabelled: {fix}")
                job.admit([label], repr(label))
            labels = set(filter(None, item.votes.values()))
            unseen = set() if seen is None else labels - set(seen.values())
            for other in unseen - {label}:
                problem = f"this text has been labelled {other!r} since it was shown"
                raise dal.UserError(f"{problem}: answer again to replace that")
            is_repeated = unseen and label == item.label
            if not labels or (label and not is_repeated):
                events = job.new_shortcuts([label] if label else [])
                events += job.offer([key] if offered and key not in self._out_of_order else [])
                copies = job.answered_copies(key) or [key]
                is_picked = item.audited and not (offered or item.votes)
                marks = job.marks(key) | ({"picked": True} if is_picked else {})
                job.add(*events, *({"text": copy, "label": label} | marks for copy in copies))
                self._count_answer()
                self._tell_meanings()
            if key in self._out_of_order and item.votes:
                self._passed.add(key)
            return self.item(id_)

    def undo(self, id_: str, seen: Votes) -> Item:
        """Take back a text's last answer or skip, which must still be as it was `seen`.

        The text gets back the labels that this had replaced. If there were none, it is asked next.
        A class that only this answer had brought goes, and its key is free.
        """
        with self._changing():
            job, key, item = self._job, self._key(id_), self.item(id_)
            require(item.votes == seen, "this answer has changed since it was shown: nothing was undone")
            require(item.is_answered and not item.in_file, "this text has no answer to take back")
            events = [{"text": copy, "undo": True, "restore": True} for copy in job.answered_copies(key)]
            returns = [{"added": [item.id]}] if job.wanted and item.id not in self._log.offered else []
            job.add(*returns, *events)
            if item.label and item.label not in job.classes() and not self._log.can_return(item.label):
                job.add({"forget": item.label})
            self._undone.append(key)
            self._passed.discard(key)
            self._count_answer()
            return self.item(id_)

    def saved_log(self) -> bytes:
        """All of answers.jsonl, even if the folder has been deleted."""
        with self._changing():
            assert self._log.file
            self._log.file.seek(0)
            return self._log.file.read()

    def rename(self, old: Sequence[str], new: str) -> Renamed:
        """Give classes a new name or spelling. If there are several, or it is another class's, they merge."""
        with self._changing():
            classes = self._job.classes()
            spellings = Spellings(classes)
            old = [spellings.of(class_spelling(name)) for name in old]
            new = class_spelling(new)
            if spellings.of(new) not in old:  # another class keeps its spelling
                new = spellings.of(new)
            old = [name for name in old if name != new]
            require(old and new and all(old), "give the old names, then the new one: rename biling billing")
            unknown = [unknown_class(name, classes) for name in old if name not in classes]
            require(not unknown, f"no class is called {', '.join(unknown)}: mend the name")
            labels = sum(label in old for label in self._job.known.values())
            self._job.rename(old, new)
            if self.wanted:
                self._trainer.settings = self._trainer.settings | {"find": self.wanted}
            self._request_training()
            self._tell_meanings()
            return Renamed(old, new, labels, merged=new in classes or len(old) > 1)

    # ---- Progress

    def status(self) -> Status:
        with self._lock:
            job = self._job
            counts, audited, taught = Counter(job.known.values()), job.audited(), job.taught()
            audit_left = sum(key not in job.known for key in audited)
            return Status(
                version=self._log.version,
                texts=len(job.keys),
                labels={name: counts[name] for name in self.classes()},
                taught=len(taught),
                trainable=len(set(taught.values())) > 1,
                skipped=counts[None] - len(job.disputed),
                disputes=len(job.disputed),
                left=len(job.keys) - len(job.known) - audit_left,
                audit_size=len(audited),
                audit_labelled=sum(bool(job.known.get(key)) for key in audited),
                audit_left=audit_left,
                settling=self._trainer.settling(),
                changes=self._trainer.notes.get("changes", []),
                screening=self._screening(),
                training=self._is_training(),
                failure=self._failure,
                file_changed=hasattr(self, "_rows") and self._rows.have_changed(),
                lost=self._log.lost(),
            )

    def _screening(self) -> Screening | None:
        if self.wanted and (not self._screened or self._screened[0] != self._log.version):
            self._screened = self._log.version, screening(self._job)
        return self._screened[1] if self._screened else None

    # ---- The audit

    def draw_audit(self, size: int | None = None) -> None:
        with self._changing():
            audit.draw(self._job, size)

    def audit_batch(self) -> list[Item]:
        """The audit's texts that are unanswered or disputed."""
        with self._lock:
            job = self._job
            return self._items(key for key in job.audited() if key not in job.known or key in job.disputed)

    # ---- Sheets

    def waiting_sheet(self) -> Path | None:
        """The sheet to fill in before another is written, if there is one."""
        with self._lock:
            return self._sheets.waiting(self._due())

    def write_audit_sheet(self, workbook: bool = False) -> Sheet | None:
        """Write the audit's open texts that are on no sheet yet, if there are any."""
        with self._lock:
            asked = self._sheets.asked("audit")
            keys = [self._key(item.id) for item in self.audit_batch()]
            return self._write_sheet("audit", [key for key in keys if key not in asked], workbook)

    def write_review_sheet(self, doubts: Sequence[Doubt], workbook: bool = False) -> Sheet | None:
        """Write the texts that are disputed, put aside or doubted, if there are any."""
        with self._lock:
            keys = [*self._job.disputed, *put_aside(self._job), *(self._key(doubt.id) for doubt in doubts)]
            return self._write_sheet("review", list(dict.fromkeys(keys)), workbook)

    def _write_sheet(
        self, kind: str, keys: list[str], workbook: bool, suggestions: list[str] | None = None
    ) -> Sheet | None:
        with self._changing():
            return Sheet(self._sheets.write(kind, keys, workbook, suggestions), len(keys)) if keys else None

    # ---- The model

    @contextmanager
    def _using_model(self) -> Iterator[Trainer]:
        with self._trainer.lock, listening(self._tell):
            yield self._trainer

    def train(self) -> Trained | None:
        """Train and save a model, unless the last is current or fewer than two classes have labels."""
        with self._using_model() as trainer:
            trained = trainer.update()
            self._mention_encoder()
            return trained

    def choose(self, batches: int = 1) -> None:
        """Let the latest model, if there is one, choose what `next_batch` gives."""
        with self._using_model() as trainer:
            trainer.choose(batches)

    def write_batch_sheet(self, workbook: bool = False, suggest: bool | None = None) -> Sheet | None:
        """Choose a batch among the texts that are on no sheet, and write it, if any text is left.

        `suggest` adds the model's guesses. By default it does so where there are many classes. Texts that
        alone keep a screening from stopping get a review sheet instead.
        """
        with self._using_model() as trainer:
            with self._lock:
                if due := self._due():
                    return self._write_sheet("review", due, workbook)
                asked = self._sheets.asked()
            trainer.choose(without=asked)
            with self._lock:
                keys = self._next_keys(without=asked) or self._next_keys(() if self.wanted else asked)
                if suggest is None:
                    suggest = len(self._job.classes()) >= MANY_CLASSES
                suggestions = None
                if suggest and trainer.model:
                    suggestions = ["".join(self.likeliest(item)[:1]) for item in self._items(keys)]
                return self._write_sheet("batch", keys, workbook, suggestions)

    def model(self) -> Classifier | None:
        """The model of the answers so far, trained first if they have changed. It needs two classes."""
        if not self.status().trainable:
            return None
        with self._using_model() as trainer:
            if not trainer.is_current():
                remark(trainer.why_outdated())
                trainer.update()
            return trainer.model

    def report(self, file: Files | None = None, doubts: int = 20) -> report.Report:
        """Test the model on a labelled `file`, or else on the audit; count the classes; doubt labels."""
        with self._lock, listening(self._tell):
            sample = report.file_sample(file, self.options, self._job) if file else None
            sample = sample or report.audit_sample(self._job)
        model = self.model() if sample.truth or not self.wanted else None
        scores = sizes = None
        if model:
            with self._using_model(), working("Making the report"):
                scores = report.scores(report.judged(model, sample.truth)) if sample.truth else None
                sizes = None if self.wanted else report.count_classes(model, self._job, self._lock)
        return report.Report(sample, scores, self.doubts(doubts) if doubts else [], sizes)

    def doubts(self, count: int = 20) -> list[Doubt]:
        """The least likely labels under a regression that has not seen them. A second look clears one."""
        with self._lock:
            job, taught = self._job, self._job.taught()
            first_looks = (key for key in taught if not ((turn := job.turn(key)) and turn.second_look))
            places = {key: list(job.votes(key)) for key in first_looks}
        return report.doubts(job, taught, places)[:count]

    def export(self, output: Path, included: bool = False, predictions: bool = True) -> None:
        """Write the rows that `open` read, with the person's labels; with `included`, only the finds."""
        check_output(output, self._rows.table, self._log)
        model = self.model() if predictions else None
        with self._lock, listening(self._tell):
            labelled = Labelled(self._rows.table, self._rows.records, self._job, included)
        with self._trainer.lock if model else nullcontext():
            labelled.save(output, model, answers=True)

    def _mention_encoder(self) -> None:
        with self._lock:
            many = len(self._job.classes()) >= MANY_CLASSES
            if many and not self._trainer.settings.get("encoder") and "encoder" not in self._log.hints:
                remark(ENCODER_HINT)
                self._log.add({"hint": "encoder"})

    # ---- Training in the background

    def train_in_background(self) -> None:
        """Train and choose in another thread: now, after each batch of answers, and after a rename."""
        with self._lock:
            self._background = self._background or ThreadPoolExecutor(1)
            self._request_training()

    def _is_training(self) -> bool:
        return self._training is not None and not self._training.done()

    def _train_and_choose(self) -> None:
        try:
            self.train()
            self.choose(batches=2)  # the second is asked during the next training
            self._failure = ""
        except Exception as error:  # the answering goes on, and the next batch tries again
            self._failure = str(error) or type(error).__name__
            self._tell(Notice("remark", f"The training failed: {self._failure}"))

    def _count_answer(self) -> None:
        self._unlearnt += 1
        if not self._background:
            return
        batch_done = self._unlearnt >= self._trainer.settings["query"]
        awaits_model = self._trainer.model is None and not self._failure and not self._is_training()
        awaits_find = self.wanted and not self._trainer.chosen
        if batch_done or (awaits_model and (awaits_find or self._job.trainable())):
            self._request_training()

    def _request_training(self) -> None:
        self._unlearnt = 0
        is_queued = self._training and not (self._training.running() or self._training.done())
        if self._background and not is_queued:
            self._training = self._background.submit(self._train_and_choose)


def current(out: Path, file: Files, options: Options, listener: Listener) -> tuple[Classifier | None, Job]:
    """The model of any folder, with its answers. The folder is locked and written to only if it has news."""
    log = folder.read_only(out)
    job = Job(folder.copied(log) or folder.NO_TEXTS, log, log.settings.get("find", ""))
    encoder = options.settings.get("encoder")
    if not log.path.exists():  # a simulation's
        return Classifier.load(out, options.device, encoder), job
    with listening(listener):
        news = folder.source_changed(log) or job.disputed or any(map(log.may_have_news, find_sheets(log)))
    model = None if news else stored_model(out, options.device, encoder)
    if model and is_current(model, log):
        return model, job
    del model
    with Session.resume(out, file, options, listener) as session:
        return session.model(), session._job
