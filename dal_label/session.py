"""One person's work on one folder. Every rule of labelling is here or below, and no front end has its own.

    with Session.open(folder, file, Options(classes=["bug", "other"])) as session:
        session.train_in_background()           # or call `train` and `choose` between batches
        for item in session.next_batch():
            session.answer(item.id, "bug")

A session prints nothing. Its methods return data, raise `UserError` for a person's mistake, and pass all else
that there is to say, as `Notice`s, to its listener. Any thread may call any method. Those under "The model"
are slow and wait for each other; the others do not wait for them.
"""

from __future__ import annotations

import itertools
import random
import threading
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import dal
from dal import require
from dal_label import predictions, report
from dal_label.background import Background
from dal_label.messages import Listener, Notice, listening, remark, unknown_class, working
from dal_label.model.classifier import Classifier, start_order
from dal_label.reading.origins import Origin, Origins
from dal_label.reading.source import Files
from dal_label.reading.spelling import class_name
from dal_label.report import Doubt
from dal_label.status import Finds, Status
from dal_label.store import folder, settings
from dal_label.store.answers import Job, Log, text_id
from dal_label.store.settings import Options
from dal_label.store.sheets import Sheets, find_sheets
from dal_label.training import Trained, Trainer, is_current, stored_model

AUDIT_SIZE = 100
MANY_CLASSES = 10  # from here on, guesses save time, and an encoder pays
ENCODER_HINT = "With this many classes, --encoder NAME_OR_FOLDER usually learns much faster: see --help."
NO_OPTIONS = Options()


class Item(NamedTuple):
    """A text, and what is known of it."""

    id: str
    text: str
    label: str | None  # None if it is unanswered, skipped or disputed
    votes: dict[str, str | None]  # its answers, by where they were given; None is a skip
    in_file: bool  # whether the label is the file's, which can be corrected only there
    audited: bool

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


class Session:
    """Get one from `open`, `resume` or `answers_only`, and close it, as it holds the folder's lock."""

    def __init__(self, options: Options, listener: Listener | None) -> None:
        self.options = options
        self.notices: list[Notice] = []  # where they go if no listener is given
        self._listener = listener or self.notices.append
        self._lock = threading.RLock()  # on the answers
        self._exit = ExitStack()
        self._background: Background | None = None
        self._failure = ""
        self._unlearnt = 0  # answers since a training in the background was last asked for
        self._undone: list[str] = []
        self._origins: Origins | None = None

    # ---- Opening and closing

    @classmethod
    def open(
        cls,
        out: Path,
        file: Files,
        options: Options = NO_OPTIONS,
        listener: Listener | None = None,
        *,
        for_audit: bool = False,
    ) -> Session:
        """Label `file`, which becomes the folder's. For an audit, it must hold the folder's texts already."""
        session = cls(options, listener)
        with session._opening():
            before = folder.read_only(out)
            chosen = settings.checked_over_folder(before, options.settings)
            reading = folder.reading_of(file, options.reading, before)
            table = folder.open_table(file, reading, before, options.classes)
            session._origins = Origins(table)
            given = table.labels(session._origins.add)
            hints = folder.remark_on_reading(table, before)
            if for_audit:
                folder.require_own_texts(file, given, before)
            log = session._exit.enter_context(folder.locked(out))
            job = Job(given, log, options.classes)
            job.remark_on_renamed(options.classes)
            folder.remark_on_other_file(file, given, log)
            folder.remember(log, table, reading, given)
            log.add(*hints)
            if chosen.get("find") and not for_audit:
                chosen["find"] = settings.wanted_class(chosen["find"], job)
            session._start(job, chosen)
            session.read_sheets()
            if not for_audit:
                job.remark_on_unused()
                session._mention_encoder()
        return session

    @classmethod
    def resume(
        cls,
        out: Path,
        file: Files | None = None,
        options: Options = NO_OPTIONS,
        listener: Listener | None = None,
    ) -> Session:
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
            job = Job(folder.stored_texts(log, file, options, sample), log, options.classes)
            session._start(job, settings.over_folder(log, options.settings))
            session.read_sheets()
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
            copy = folder.copied_texts(log)
            given = folder.with_current_labels(copy, log, {}, []) if copy else dict.fromkeys(log.votes, "")
            session._start(Job(given, log), settings.over_folder(log, {}))
        return session

    @contextmanager
    def _opening(self) -> Iterator[None]:
        with listening(self._listener), self._exit:
            yield
            self._exit = self._exit.pop_all()  # only a failure lets go of the folder

    def _start(self, job: Job, chosen: dal.Values) -> None:
        self._job, self._log = job, job.log
        self._trainer = Trainer(job, chosen, self._lock)
        self._random_order = [job.texts[row] for row in start_order(len(job.texts), chosen.get("seed", 0))]
        blank = self.options.reading.get("blank") or job.log.source.get("reading", {}).get("blank", [])
        self._sheets = Sheets(job, self.options.sheet_encoding, blank)

    def close(self) -> None:
        """Wait for a training that has begun, and let go of the folder."""
        if self._background:
            self._background.stop()
        with self._lock:
            self._log.writable = False
            self._exit.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def folder(self) -> Path:
        return self._log.path.parent

    @property
    def writable(self) -> bool:
        return self._log.writable

    @property
    def wanted(self) -> str | None:
        """The class of --find."""
        return self._trainer.settings.get("find")

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock, listening(self._listener):
            require(self.writable, f"{self.folder} is in use, read-only or closed: nothing was saved")
            yield

    # ---- Texts

    def _text(self, id_: str) -> str:
        require(id_ in self._job.by_id, f"no text has the id {id_!r:.40}: it may have left the file")
        return self._job.by_id[id_]

    def _items(self, texts: Iterable[str]) -> list[Item]:
        given, log = self._job.given, self._log
        items = []
        for text in texts:
            id_ = text_id(text)
            label = given.get(text) or log.answers.get(text)
            items.append(
                Item(id_, text, label, dict(log.votes.get(text, {})), text in given, id_ in log.audit)
            )
        return items

    def item(self, id_: str) -> Item:
        with self._lock:
            return self._items([self._text(id_)])[0]

    def origin(self, item: Item) -> Origin:
        """A text's title, line breaks and other columns. Only a session from `open` has read them."""
        return self._origins.of(item.text) if self._origins else Origin("", [item.text], [])

    def next_batch(self) -> list[Item]:
        """The texts to ask about, at once, and the same until answers or a new choice change them.

        First come those whose answers were undone, then the model's choice, and while that is short, random
        ones. The batch is empty only if no text is left.
        """
        with self._lock:
            return self._items(self._next_texts(without=()))

    def _next_texts(self, without: Container[str]) -> list[str]:
        batch: dict[str, None] = {}
        for text in itertools.chain(reversed(self._undone), self._trainer.chosen, self._random_order):
            if self._job.is_open(text) and text not in without:
                batch[text] = None
            if len(batch) == self._trainer.settings["query"]:
                break
        return list(batch)

    def likeliest(self, item: Item) -> list[str]:
        """The model's classes for a text, the likeliest first. Those of a chosen text are at hand.

        An audited text gets none, as guesses would pull the answers towards the model.
        """
        if item.audited:
            return []
        names = self._trainer.chosen.get(item.text) or self._trainer.rank([item.text])[0]
        with self._lock:
            offered = set(self.classes())
            return [name for name in self._trainer.renamed(names) if name in offered]

    def search(self, words: str, limit: int = 50) -> list[Item]:
        """The first texts that hold all of the words, in any letter case."""
        wanted = words.casefold().split()
        pairs = zip(self._job.texts, self._folded_texts, strict=True)
        hits = (text for text, folded in pairs if all(word in folded for word in wanted))
        found = list(itertools.islice(hits, limit))
        with self._lock:
            return self._items(found)

    @cached_property
    def _folded_texts(self) -> list[str]:
        return [text.casefold() for text in self._job.texts]

    def answered(self, start: int = 0, limit: int = 50) -> list[Item]:
        """The texts that were answered or skipped, the latest first."""
        with self._lock:
            return self._items(itertools.islice(self._job.latest_answers(), start, start + limit))

    def disputes(self) -> list[Item]:
        """The texts whose answers disagree. An `answer` settles one."""
        with self._lock:
            return self._items(self._job.disputes())

    # ---- Answers and classes

    def classes(self) -> list[str]:
        """The classes to offer, in an order that stays as it is while others are added."""
        with self._lock:
            wanted = self._trainer.settings.get("find")
            return list(dict.fromkeys(filter(None, [*self._job.classes(), wanted])))

    def class_for(self, typed: str) -> str:
        """The class, old or new, that a person means by these characters. It is empty if they are blank."""
        with self._lock:
            classes = self.classes()
            for name in (typed, class_name(typed)):
                if name in classes:
                    return name
            return self._job.current_name(class_name(dal.printable(typed)), classes)

    def answer(self, id_: str, label: str | None, seen: dict[str, str | None] | None = None) -> Item:
        """Give a text a class, old or new, or skip it with None. This replaces all of its earlier answers.

        The answer is on disk when this returns. If it raises, nothing has changed. `seen` is the `votes` that
        the person was shown: no other label that has come since, as from a second window, is replaced.
        """
        with self._changing():
            text = self._text(id_)
            require(text not in self._job.given, "this text has a label in your file: correct it there")
            if label is not None:
                label = self.class_for(label)
                require(label, "the class is blank: give it a name, or skip the text")
                self._job.admit([label], repr(label))
            if seen is not None:
                self._require_seen(text, {label, *seen.values()})
            self._log.add({"text": text, "label": label})
            self._count_answer()
            return self.item(id_)

    def _require_seen(self, text: str, labels: Container[str | None]) -> None:
        for label in self._log.votes.get(text, {}).values():
            problem = f"this text has been labelled {label!r} since it was shown"
            require(label is None or label in labels, f"{problem}: answer again to replace that")

    def undo(self, audit: bool = False) -> Item | None:
        """Take back the last answer or skip, of the audit or of the labelling.

        The text gets back the answers that this had replaced. If there were none, it is asked next.
        """
        with self._changing():
            for text in self._job.latest_answers():
                if (text_id(text) in self._log.audit) == audit:
                    self._log.add({"text": text, "undo": True, "restore": True})
                    self._undone.append(text)
                    self._count_answer()
                    return self.item(text_id(text))
            return None

    def rename(self, old: Sequence[str], new: str) -> Renamed:
        """Give classes a new name. If there are several, or that is a class already, they merge."""
        new = class_name(new)
        old = [name for name in map(class_name, old) if name != new]
        example = "rename biling billing"
        require(old and new and all(old), f"give the old names, then the new one, as in: {example}")
        with self._changing():
            classes = self._job.classes()
            unknown = [unknown_class(name, classes) for name in old if name not in classes]
            require(not unknown, f"no class is called {', '.join(unknown)}: mend the name")
            labels = sum(label in old for label in self._job.known().values())
            self._job.rename(old, new)
            if self._trainer.settings.get("find") in old:
                self._trainer.settings = self._trainer.settings | {"find": new}
            self._request_training()
            return Renamed(old, new, labels, merged=new in classes or len(old) > 1)

    # ---- Progress

    def status(self) -> Status:
        with self._lock:
            job = self._job
            known, audited = job.known(), job.audited()
            counts = Counter(job.taught().values())
            return Status(
                texts=len(job.texts),
                left=len(job.texts) - len(known.keys() | audited),
                labels={name: counts[name] for name in self.classes()},
                disputes=len(job.disputes()),
                audit_size=len(audited),
                audit_labelled=sum(bool(known.get(text)) for text in audited),
                settling=self._trainer.settling(),
                finds=self._finds(),
                training=bool(self._background and self._background.busy),
                failure=self._failure,
            )

    def _finds(self) -> Finds | None:
        wanted = self._trainer.settings.get("find")
        return Finds.of(self._job, wanted) if wanted else None

    def changes(self) -> list[tuple[int, float]]:
        """For each round that counted towards settling, its labels and the share of changed predictions."""
        return list(self._trainer.notes.get("changes", []))

    # ---- The audit

    def draw_audit(self, size: int | None = None) -> None:
        """Bring the random sample that is never trained on up to `size`. By default one that exists stays.

        Texts that wait on a sheet are the hardest, so they can be drawn too.
        """
        with self._changing():
            audited = self._job.audited()
            free = [id_ for id_, text in self._job.by_id.items() if self._job.is_open(text)]
            problem = "every text has been asked about: give `report` another labelled file instead"
            require(free or audited, problem)
            count = min((size or len(audited) or AUDIT_SIZE) - len(audited), len(free))
            if count > 0:
                generator = random.Random(f"audit {self._log.settings.get('seed', 0)} {len(self._log.audit)}")
                self._log.add({"audit": generator.sample(free, count), "among": len(self._job.texts)})

    def audit_batch(self) -> list[Item]:
        """The audit's texts that are unanswered or disputed."""
        with self._lock:
            known, disputes = self._job.known(), self._job.disputes()
            return self._items(text for text in self._job.audited() if text not in known or text in disputes)

    # ---- Sheets

    def read_sheets(self) -> None:
        """Take in all that is new in the folder's sheets. Opening does so too."""
        with self._lock, listening(self._listener):
            self._sheets.collect()
            self._request_training()

    def waiting_sheet(self) -> Path | None:
        """The last sheet of a batch, if it has no answers yet."""
        with self._lock:
            return self._sheets.waiting()

    def write_audit_sheet(self, workbook: bool = False) -> Sheet | None:
        """Write the audit's open texts that are on no sheet yet, if there are any."""
        with self._lock:
            asked = self._sheets.asked("audit")
            texts = [item.text for item in self.audit_batch() if item.text not in asked]
            return self._write_sheet("audit", texts, workbook)

    def write_review_sheet(self, doubts: Sequence[Doubt], workbook: bool = False) -> Sheet | None:
        """Write the disputed and the doubted answers, if there are any. The file's labels are left out."""
        with self._lock:
            doubted = [doubt.text for doubt in doubts if doubt.text not in self._job.given]
            return self._write_sheet("review", [*self._job.disputes(), *doubted], workbook)

    def _write_sheet(
        self, kind: str, texts: list[str], workbook: bool, suggestions: list[str] | None = None
    ) -> Sheet | None:
        with self._changing():
            if not texts:
                return None
            return Sheet(self._sheets.write(kind, texts, workbook, suggestions), len(texts))

    # ---- The model

    @contextmanager
    def _using_model(self) -> Iterator[Trainer]:
        with self._trainer.lock, listening(self._listener):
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

        `suggest` adds the model's guesses. By default it does so where there are many classes.
        """
        with self._using_model() as trainer:
            with self._lock:
                asked = self._sheets.asked()
            trainer.choose(without=asked)
            with self._lock:
                items = self._items(self._next_texts(without=asked))
                if suggest is None:
                    suggest = len(self._job.classes()) >= MANY_CLASSES
                suggestions = None
                if suggest and trainer.model:
                    suggestions = ["".join(self.likeliest(item)[:1]) for item in items]
                return self._write_sheet("batch", [item.text for item in items], workbook, suggestions)

    def model(self) -> Classifier:
        """The model of the answers so far, which is trained first if they have changed."""
        with self._using_model() as trainer:
            if not trainer.is_current() and self.status().trainable:
                remark(trainer.why_outdated())
                trainer.update()
            if trainer.model is None or not self.status().trainable:
                raise dal.UserError(f"{self.folder} has no model yet: label texts of at least two classes")
            return trainer.model

    def report(self, file: Files | None = None, doubts: int = 20) -> report.Report:
        """Test the model on a labelled `file`, or else on the audit; count the classes; doubt labels."""
        with self._using_model():
            with self._lock:
                sample = report.file_sample(file, self.options, self._job) if file else None
                sample = sample or report.audit_sample(self._job)
                labels = self._job.count()
                census = report.census(self._job)
                finds = self._finds()
                flow = report.flow(self._job, finds) if finds else None
            model = self.model()
            with working("Making the report"):
                scores = report.score_model(model, sample) if sample else None
                doubted = self.doubts(doubts) if doubts else []
                sizes = None if flow else report.count_classes(model, census)
            return report.Report(labels, sample, scores, doubted, sizes, flow)

    def doubts(self, count: int = 20) -> list[Doubt]:
        """The labels that are least likely under a regression that has not seen them."""
        with self._using_model():
            with self._lock:
                taught = self._job.taught()
                places = {text: list(self._log.votes[text]) for text in taught if text not in self._job.given}
            return report.doubts(taught, places)[:count]

    def export(self, output: Path, included: bool = False) -> None:
        """Write the folder's file as .csv, .xlsx or .ris, with the predictions and the person's labels.

        With `included`, only the texts that the person has given the class of --find are written.
        """
        with self._using_model():
            with self._lock:
                file = folder.source_of(self._log)
            if file is None:
                raise dal.UserError(f"the file that {self.folder} was labelled from is gone: put it back")
            table = predictions.open_file(file, self.options, self._log, output)
            predictions.save(table, self.model(), self._log, answers=True, output=output, included=included)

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
            self._background = self._background or Background(self._train_and_choose)
            self._request_training()

    def wait(self) -> None:
        """Return when the background has nothing left to do."""
        if self._background:
            self._background.wait()

    def _train_and_choose(self) -> None:
        try:
            self.train()
            self.choose(batches=2)  # the second is asked during the next training
            self._failure = ""
        except Exception as error:  # the answering goes on, and the next batch tries again
            self._failure = str(error) or type(error).__name__
            self._listener(Notice("remark", f"The training failed: {self._failure}"))

    def _count_answer(self) -> None:
        self._unlearnt += 1
        if not self._background:
            return
        batch_done = self._unlearnt >= self._trainer.settings["query"]
        awaits_model = self._trainer.model is None and not self._failure and not self._background.busy
        awaits_find = self._trainer.settings.get("find") and not self._trainer.chosen
        if batch_done or (awaits_model and (awaits_find or self._job.trainable())):
            self._request_training()

    def _request_training(self) -> None:
        self._unlearnt = 0
        if self._background:
            self._background.request()


def current_model(out: Path, file: Files, options: Options, listener: Listener) -> tuple[Classifier, Log]:
    """The model of any folder, with its answers. The folder is locked and written to only if it has news."""
    log = folder.read_only(out)
    encoder = options.settings.get("encoder")
    if not log.path.exists():  # a simulation's
        return Classifier.load(out, options.device, encoder), log
    with listening(listener):
        news = folder.source_changed(log) or log.disputes() or any(map(log.may_have_news, find_sheets(log)))
    model = None if news else stored_model(out, options.device, encoder)
    if model and is_current(model, log):
        return model, log
    del model
    with Session.resume(out, file, options, listener) as session:
        return session.model(), session._log
