"""Which texts are asked, and what an answer, an undo and a rename do."""

import itertools
from collections.abc import Container, Sequence
from typing import NamedTuple

import dal
from dal import require
from dal_label.status import meanings
from dal_label.store.answers import Votes
from dal_label.work.learning import Learning
from dal_label.work.state import Item, State
from dal_text.files.spelling import Spellings, class_spelling, seems_blank
from dal_text.messages import remark, unknown_class
from dal_text.rounds import start_order


class Renamed(NamedTuple):
    old: list[str]
    new: str
    labels: int
    merged: bool


class Answering:
    def __init__(self, state: State, learning: Learning) -> None:
        self._state, self._job = state, state.job
        self._learning = learning
        keys, seed = state.job.keys, learning.trainer.settings.get("seed", 0)
        self._random_order = [keys[row] for row in start_order(len(keys), seed)]
        self._undone: list[str] = []
        self._out_of_order: set[str] = set()  # texts that were offered as they kept a screening from stopping
        self._passed: set[str] = set()  # those of them that were left undecided again
        self._meanings = ""  # of a screening's classes, as they were last told

    # ---- Asking and answering

    def next_batch(self) -> list[Item]:
        """The texts to ask about, at once, and the same until answers or a new choice change them.

        First come those whose answers were undone, then any that bring a screening's stop sooner, then
        the model's choice, and while that is short, random ones. The batch is empty only if no text is left.
        """
        with self._state.lock:
            undone = [key for key in reversed(self._undone) if self._job.is_open(key)]
            due = [key for key in self._state.due() if key not in self._passed]
            self._out_of_order.update(due)
            return self._state.items(dict.fromkeys(undone + due) if due else self.next_keys(without=()))

    def next_keys(self, without: Container[str]) -> list[str]:
        """A batch of open texts, with no regard to those that are due in a screening."""
        batch: dict[str, None] = {}
        trainer = self._learning.trainer
        for key in itertools.chain(reversed(self._undone), trainer.chosen, self._random_order):
            if self._job.is_open(key) and key not in without:
                batch[key] = None
            if len(batch) == trainer.settings["query"]:
                break
        return list(batch)

    def give(self, id_: str, label: str | None, seen: Votes | None = None, offered: bool = False) -> Item:
        """Give a text a class in place of all its labels, or skip it with None, which erases no label.

        The answer is on disk when this returns. If it raises, nothing has changed. `seen` is the `votes` that
        the person was shown: no label that has come since, as from a second window, is replaced. `offered`
        says that the text came from `next_batch` or the audit's batch, and was not sought out.
        """
        with self._state.changing():
            job, key, item = self._job, self._state.key(id_), self._state.item(id_)
            if label is not None:
                label = self.class_for(label)
                require(label, "the class is blank: give it a name, or skip the text")
                is_placeholder = label not in (classes := job.classes()) and seems_blank(label, classes)
                fix = "skip the text, choose another name, or start dal with it in --classes"
                require(self._job.wanted or not is_placeholder, f"{label!r} may mean unlabelled: {fix}")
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
                self._learning.count_answer()
                self.tell_meanings()
            if key in self._out_of_order and item.votes:
                self._passed.add(key)
            return self._state.item(id_)

    def undo(self, id_: str, seen: Votes) -> Item:
        """Take back a text's last answer or skip, which must still be as it was `seen`.

        The text gets back the labels that this had replaced. If there were none, it is asked next.
        A class that only this answer had brought goes, and its key is free.
        """
        with self._state.changing():
            job, key, item = self._job, self._state.key(id_), self._state.item(id_)
            require(item.votes == seen, "this answer has changed since it was shown: nothing was undone")
            require(item.is_answered and not item.in_file, "this text has no answer to take back")
            events = [{"text": copy, "undo": True, "restore": True} for copy in job.answered_copies(key)]
            returns = [{"added": [item.id]}] if job.wanted and item.id not in self._job.log.offered else []
            job.add(*returns, *events)
            if item.label and item.label not in job.classes() and not self._job.log.can_return(item.label):
                job.add({"forget": item.label})
            self._undone.append(key)
            self._passed.discard(key)
            self._learning.count_answer()
            return self._state.item(id_)

    # ---- Classes

    def classes(self) -> list[str]:
        with self._state.lock:
            return self._job.classes()

    def undecided_classes(self) -> list[str]:
        with self._state.lock:
            return self._job.undecided_classes()

    def keys(self) -> dict[str, str]:
        """Each class with the key that it has for good, or with "" if the keys ran out."""
        with self._state.lock:
            return {name: self._job.log.shortcuts.get(name, "") for name in self.classes()}

    def class_for(self, typed: str) -> str:
        """The class, old or new, that a person means by these characters. It is empty if they are blank."""
        with self._state.lock:
            classes = self.classes()
            name = typed if typed in Spellings(classes) else dal.printable(typed)
            return self._job.current_name(class_spelling(name), classes)

    def rename(self, old: Sequence[str], new: str) -> Renamed:
        """Give classes a new name or spelling. If there are several, or it is another class's, they merge."""
        with self._state.changing():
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
            self._learning.follow_rename()
            self.tell_meanings()
            return Renamed(old, new, labels, merged=new in classes or len(old) > 1)

    def tell_meanings(self) -> None:
        told, self._meanings = self._meanings, meanings(self._job)
        if self._meanings not in ("", told):
            remark(self._meanings)
