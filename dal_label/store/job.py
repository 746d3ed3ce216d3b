"""What the file's labels and the answers together make of each text. All counts and lists come from here."""

from collections.abc import Iterable, Iterator

import dal
from dal import require
from dal_label.store.answers import Event, Log, Turn, Votes, text_id
from dal_text.files.columns import MAX_CLASSES
from dal_text.files.contents import Contents
from dal_text.files.spelling import Spellings, class_name, class_names, counted
from dal_text.messages import remark

FILE = "your file"
KEYS = "123456789abcdefghijklmoprtvwxyz"  # n, q, s and u are commands
UNDECIDED = {"maybe", "perhaps", "unsure", "not sure", "uncertain", "unclear", "undecided", "unknown", "?"}


class Job:
    """A file's distinct texts, by their keys. `wanted` is the class of --find."""

    def __init__(self, contents: Contents, log: Log, wanted: str = "") -> None:
        self.contents, self.log, self.wanted = contents, log, wanted
        self.ids = {key: id_ for id_, key in sorted((text_id(key), key) for key in contents.texts)}
        self.keys = list(self.ids)  # so that the order of the file's rows changes nothing
        self.texts = {key: contents.texts[key] for key in self.keys}
        self.rows = {key: row for row, key in enumerate(self.keys)}
        self.by_id = {id_: key for key, id_ in self.ids.items()}  # with the aliases, below
        self._copies: dict[str, list[str]] = {}
        for alias, key in contents.aliases.items():
            self.by_id[text_id(alias)] = alias
            self._copies.setdefault(key, [key]).append(alias)
        self._tally_all()

    def _tally_all(self) -> None:
        given = {key: label for key in self.keys if (label := self.contents.labels[key])}
        sides = [label for places in self.contents.disputes.values() for label in places.values()]
        self._written = list(dict.fromkeys([*given.values(), *sides]))  # the file's labels
        spellings = Spellings([*self.log.listed, *self.log.typed])
        self._file_classes = {label: spellings.meet(self.after_renames(label)) for label in self._written}
        self.known: Votes = {key: self._file_classes[label] for key, label in given.items()}
        self.disputed: dict[str, None] = {}  # these are None in `known`, as the skipped are
        self.given_classes = sorted(set(self._file_classes.values()), key=class_name)
        for key in [*self.contents.disputes, *self.log.votes]:
            self._tally(self.key_of(key))

    def _tally(self, key: str) -> None:
        self.known.pop(key, None)
        self.disputed.pop(key, None)
        if key in self.rows and (votes := self.votes(key)):
            self.known[key] = self.label(key)
            if len(set(votes.values())) > 1:
                self.disputed[key] = None

    def add(self, *events: Event) -> None:
        self._respell(Spellings({event.get("label") for event in events}))  # an undo can bring a class back
        self.log.add(*events)
        for event in events:
            if "text" in event:
                self._tally(self.key_of(event["text"]))

    # ---- One text

    def key_of(self, alias: str) -> str:
        """Two papers that the folder knew apart may have merged. Each keeps its answers in the log."""
        return self.contents.aliases.get(alias, alias)

    def answered_copies(self, key: str) -> list[str]:
        return [copy for copy in self._copies.get(key, [key]) if copy in self.log.votes]

    def _file_labels(self, key: str) -> dict[str, str]:
        label = self.contents.labels.get(key)
        return self.contents.disputes.get(key, {FILE: label} if label else {})

    def given(self, key: str) -> list[str]:
        """The labels that the file has for a text, by `class_name` and before any rename."""
        return sorted(class_names(self._file_labels(key).values()))

    def _file_votes(self, key: str) -> Votes:
        return {place: self._file_classes[label] for place, label in self._file_labels(key).items()}

    def turn(self, key: str) -> Turn | None:
        """The latest answer or skip, unless the file has since got another label for the text."""
        turns = [self.log.turns[copy][-1] for copy in self.answered_copies(key)]
        turn = max(turns, key=lambda turn: turn.number, default=None)
        given = self.given(key)
        if turn is None or not given or turn.over == given:
            return turn
        # The answer did not replace these labels. If the text is a paper, they may be a new copy's.
        is_opinion = not turn.over and any(turn.votes.values())
        return turn if is_opinion and (len(given) > 1 or key in self.contents.citations) else None

    def votes(self, key: str) -> Votes:
        """The labels that stand for a text, or its skip."""
        turn = self.turn(key)
        if turn is None:
            return self._file_votes(key)
        votes = {} if turn.over or len(self.given(key)) > 1 else self._file_votes(key)
        for number, copy in enumerate(self.answered_copies(key), 1):
            for place, label in self.log.votes[copy].items():
                votes[f"{place} (copy {number})" if place in votes else place] = label
        return {place: label for place, label in votes.items() if label} or votes

    def label(self, key: str) -> str | None:
        labels = set(self.votes(key).values())
        return labels.pop() if len(labels) == 1 else None

    def is_open(self, key: str) -> bool:
        """Whether a batch may ask about the text."""
        in_audit = any(text_id(copy) in self.log.audit for copy in self._copies.get(key, [key]))
        return key not in self.known and (bool(self.wanted) or not in_audit)

    def marks(self, key: str) -> Event:
        """What an answer's event says of the labels that the text has now."""
        over = {"over": given} if (given := self.given(key)) else {}
        return over | {"again": True} if any(self.votes(key).values()) else {}

    def offer(self, keys: Iterable[str]) -> list[Event]:
        """Under --find, the event that makes texts part of the stopping test's run."""
        ids = [self.ids[key] for key in keys if self.wanted and key not in self.known]
        among = len(self.keys) - len(self.known)
        return [{"offered": ids, "find": self.wanted, "among": among}] if ids else []

    # ---- Lists

    def present(self, ids: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.key_of(self.by_id[id_]) for id_ in ids if id_ in self.by_id))

    def audited(self) -> list[str]:
        """A screening has no audit: every paper must be open to it."""
        return [] if self.wanted else self.present(self.log.audit)

    def latest_answers(self) -> Iterator[str]:
        """The texts with an answer or skip that stands, the latest first."""
        keys = dict.fromkeys(map(self.key_of, reversed(self.log.in_order())))
        return (key for key in keys if key in self.known and key not in self.disputed and self.turn(key))

    def decided(self) -> dict[str, str]:
        """Each text's label, without those that leave a paper undecided."""
        undecided = {None, *self.undecided_classes()}
        return {key: label for key, label in self.known.items() if label and label not in undecided}

    def taught(self) -> dict[str, str]:
        """The labels that a model learns from."""
        taught = self.decided()
        for key in self.audited():
            taught.pop(key, None)
        return taught

    def labels(self) -> dal.Labels:
        """What the loop may know. To it, the audit sample has been skipped."""
        taught = self.taught()
        return {self.rows[key]: taught.get(key) for key in [*self.known, *self.audited()]}

    def teaches_two_classes(self) -> bool:
        return len(set(self.taught().values())) > 1

    def rests_on_names(self) -> bool:
        """Whether a current model can only have come from the names. Without its texts, a job cannot tell."""
        return bool(self.keys) and not self.teaches_two_classes()

    # ---- Classes

    def classes(self) -> list[str]:
        """Those declared or in use, in an order that stays as others are added."""
        log = self.log
        used = {label for votes in log.votes.values() for label in votes.values()}
        offered = {*log.declared, *self.given_classes, *used, self.wanted}
        names = dict.fromkeys([*log.listed, *self.given_classes, *log.typed, self.wanted])
        return [name for name in names if name and name in offered]

    def undecided_classes(self) -> list[str]:
        """Under --find, `maybe` and its like. Beside `exclude`, every class but `exclude: some reason`."""
        others = [name for name in self.classes() if name != self.wanted] if self.wanted else []
        kinds = {name: class_name(name.partition(":")[0]) for name in others}
        if "exclude" in class_names(others):
            return [name for name in others if kinds[name] != "exclude"]
        return [name for name in others if kinds[name] in UNDECIDED]

    def declare(self, names: Iterable[str]) -> None:
        """Add classes. The file's spelling, or else theirs, holds for any that `rename` has not touched."""
        declared = Spellings(names)
        renamed = class_names(self.log.renamed_by_hand)
        self._respell(Spellings(n for n in [*self._written, *declared] if class_name(n) not in renamed))
        known = self.classes()
        current = dict.fromkeys(self.current_name(name, known) for name in declared)
        self.admit(current, "--classes and the labels")
        if new := [name for name in current if name not in self.log.declared]:
            self.log.add({"classes": new})
        if new := [name for name in self.given_classes if name not in self.log.listed]:
            self.log.add({"seen": new})
        for name in declared:
            if class_name(now := self.current_name(name, known)) != class_name(name):
                remark(f"{name!r} was renamed, and is read as {now!r}: give a new class another name.")

    def _respell(self, spellings: Spellings) -> None:
        """Rename each class that the log has in another spelling, so that it never has two."""
        for name in dict.fromkeys([*self.log.listed, *self.log.typed, self.log.settings.get("find", "")]):
            if spellings.of(name) != name:
                self.rename([name], spellings.of(name), respelt=True)

    def admit(self, names: Iterable[str], where: str) -> None:
        """Refuse names that would pass the limit on classes."""
        count = len({*self.classes(), *names})
        problem = f"{where} would make {count:,} classes, past the limit of {MAX_CLASSES}"
        require(count <= MAX_CLASSES, f"{problem}: use fewer, or merge some with `rename`")

    def new_shortcuts(self, names: Iterable[str]) -> list[Event]:
        """The event that gives keys to the classes without one. No key is ever used for a second class."""
        names = [name for name in names if name not in self.log.shortcuts]
        digits = {name: class_name(name) for name in names if class_name(name) in list("0123456789")}
        given = {name: digit for name, digit in digits.items() if digit not in self.log.used_shortcuts}
        for name in names:
            taken = {*self.log.used_shortcuts, *given.values()}
            free = [key for key in KEYS if key not in taken and not (key.isdigit() and name in digits)]
            given.setdefault(name, free[0] if free else "")
        return [{"keys": given}] if given else []

    def current_name(self, name: str, classes: list[str]) -> str:
        """The class that a person means today by `name`, which may be an old one, or in another spelling."""
        spellings = Spellings(classes)
        return spellings.of(name if name in spellings else self.after_renames(name))

    def after_renames(self, label: str, start: int = 0) -> str:
        """What became of a label, in any spelling, that was written after the first `start` renames."""
        for old, new in self.log.renames[start:]:
            if class_name(label) in class_names(old):
                label = new
        return label

    def class_of(self, label: str) -> str:
        """The folder's class for a label in any of the person's files."""
        return Spellings(self.classes()).of(self.after_renames(label))

    def rename(self, old: list[str], new: str, respelt: bool = False) -> None:
        """`respelt` says that the person asked for no rename, and has only spelt the class anew."""
        others = [name for name in [*self.log.listed, *self.log.typed] if name not in (*old, new)]
        old = old + [name for name in dict.fromkeys(others) if class_name(name) == class_name(new)]
        shortcut = self.log.shortcuts.get(new if new in self.classes() else old[0])
        event = {"rename": old, "to": new, "keys": {new: shortcut} if shortcut else {}}
        self.log.add(event | {"respelt": True} if respelt else event)
        self.wanted = new if self.wanted in old else self.wanted
        self._tally_all()

    def remark_on_unused(self) -> None:
        answers = {self.key_of(key): label for key, label in self.log.answers.items() if label}
        if absent := sum(key not in self.rows for key in answers):
            remark(f"Not used: {counted(absent, 'answer')} for texts that are no longer in the file.")
        if overruled := sum(self.known.get(key) not in (None, label) for key, label in answers.items()):
            remark(f"Not used: {counted(overruled, 'answer')} for texts that have another label in the file.")
