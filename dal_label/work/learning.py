"""Trains the model and lets it choose, at once or in the background."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import dal
from dal_label.training import Trained, Trainer
from dal_label.work.state import Item, State
from dal_text.classifier import Classifier
from dal_text.messages import Notice, listening, remark

MANY_CLASSES = 10  # from here on, guesses save time, and an encoder pays
ENCODER_HINT = "With this many classes, --encoder NAME_OR_FOLDER usually learns much faster: see --help."


class Learning:
    def __init__(self, state: State, settings: dal.Values) -> None:
        self._state, self._job = state, state.job
        self.trainer = Trainer(state.job, settings, state.lock)
        self.failure = ""  # of the last training in the background
        self._background: ThreadPoolExecutor | None = None
        self._training: Future[None] | None = None  # the last that was asked of it
        self._unlearnt = 0  # answers since then
        self._had_two_classes = False  # with labels, then

    @contextmanager
    def using_model(self) -> Iterator[Trainer]:
        with self.trainer.lock, listening(self._state.tell):
            yield self.trainer

    def train(self, from_names: bool = True) -> Trained | None:
        """Train and save a model, unless the last is current.

        It needs labels of two classes or, with `from_names`, two classes that were named beforehand.
        """
        with self.using_model() as trainer:
            trained = trainer.update(from_names)
            self.mention_encoder()
            return trained

    def choose(self, batches: int = 1) -> None:
        """Let the latest model, if there is one, choose what `next_batch` gives."""
        with self.using_model() as trainer:
            trainer.choose(batches)

    def model(self, from_names: bool = True) -> Classifier | None:
        """The model of the answers so far, trained first if they have changed. It needs what `train` does."""
        if not self.trainer.can_train(from_names):
            return None
        with self.using_model() as trainer:
            if not trainer.is_current():
                remark(trainer.why_outdated())
                trainer.update()
            return trainer.model

    def likeliest(self, item: Item) -> list[str]:
        """The model's classes for a text, the likeliest first. None in an audit, which guesses would sway."""
        if item.audited:
            return []
        key = self._state.key(item.id)
        names = self.trainer.chosen.get(key) or self.trainer.rank([key])[0]
        with self._state.lock:
            offered = set(self._job.classes())
            return [name for name in self.trainer.renamed(names) if name in offered]

    def mention_encoder(self) -> None:
        with self._state.lock:
            many = len(self._job.classes()) >= MANY_CLASSES
            if many and not self.trainer.settings.get("encoder") and "encoder" not in self._job.log.hints:
                remark(ENCODER_HINT)
                self._job.log.add({"hint": "encoder"})

    # ---- In the background

    def train_in_background(self) -> None:
        """Train and choose in another thread: now, after each batch of answers, and after a rename."""
        with self._state.lock:
            self._background = self._background or ThreadPoolExecutor(1)
            self._request_training()

    def is_training(self) -> bool:
        return self._training is not None and not self._training.done()

    def _train_and_choose(self) -> None:
        try:
            self.train()
            self.choose(batches=2)  # the second is asked during the next training
            self.failure = ""
        except Exception as error:  # the answering goes on, and the next batch tries again
            self.failure = str(error) or type(error).__name__
            self._state.tell(Notice("remark", f"The training failed: {self.failure}"))

    def count_answer(self) -> None:
        self._unlearnt += 1
        if not self._background:
            return
        batch_done = self._unlearnt >= self.trainer.settings["query"]
        awaits_model = self.trainer.model is None and not self.failure and not self.is_training()
        awaits_find = self._job.wanted and not self.trainer.chosen
        outgrew_names = not self._had_two_classes and self._job.teaches_two_classes()
        if batch_done or outgrew_names or (awaits_model and (awaits_find or self.trainer.can_train())):
            self._request_training()

    def _request_training(self) -> None:
        self._unlearnt = 0
        self._had_two_classes = self._job.teaches_two_classes()
        is_queued = self._training and not (self._training.running() or self._training.done())
        if self._background and not is_queued:
            self._training = self._background.submit(self._train_and_choose)

    def follow_rename(self) -> None:
        if self._job.wanted:
            self.trainer.settings = self.trainer.settings | {"find": self._job.wanted}
        self._request_training()

    def finish(self) -> None:
        """Wait for a training that has begun, and start no other."""
        if self._background:
            self._background.shutdown(cancel_futures=True)
