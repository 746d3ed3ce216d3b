"""What a person takes away: the report, the labelled file, and the log."""

from contextlib import nullcontext
from pathlib import Path

from dal_label import report
from dal_label.predictions import Labelled, check_output
from dal_label.report import Doubt, Report
from dal_label.store.settings import Options
from dal_label.work.learning import Learning
from dal_label.work.state import State
from dal_text.files.source import Files
from dal_text.messages import listening, working


class Outcome:
    def __init__(self, state: State, learning: Learning, options: Options) -> None:
        self._state, self._job = state, state.job
        self._learning, self._options = learning, options

    def report(self, file: Files | None = None, doubts: int = 20) -> Report:
        """Test the model on a labelled `file`, or else on the audit; count the classes; doubt labels."""
        with self._state.lock, listening(self._state.tell):
            sample = report.file_sample(file, self._options, self._job) if file else None
            sample = sample or report.audit_sample(self._job)
        is_tested = bool(sample.truth)
        model = self._learning.model(from_names=is_tested) if is_tested or not self._job.wanted else None
        scores = sizes = None
        if model:
            with self._learning.using_model(), working("Making the report"):
                scores = report.scores(report.judged(model, sample.truth)) if sample.truth else None
                if not self._job.wanted:
                    sizes = report.count_classes(model, self._job, self._state.lock)
        return Report(sample, scores, self.doubts(doubts) if doubts else [], sizes)

    def doubts(self, count: int = 20) -> list[Doubt]:
        """The least likely labels under a regression that has not seen them. A second look clears one."""
        with self._state.lock:
            job, taught = self._job, self._job.taught()
            first_looks = (key for key in taught if not ((turn := job.turn(key)) and turn.second_look))
            places = {key: list(job.votes(key)) for key in first_looks}
        return report.doubts(job, taught, places)[:count]

    def export(self, output: Path, included: bool = False, predictions: bool = True) -> None:
        """Write the rows that `open` read, with the person's labels; with `included`, only the finds."""
        check_output(output, self._state.rows.table, self._job.log)
        model = self._learning.model() if predictions else None
        with self._state.lock, listening(self._state.tell):
            labelled = Labelled(self._state.rows.table, self._state.rows.records, self._job, included)
        with self._learning.trainer.lock if model else nullcontext():
            labelled.save(output, model, answers=True)

    def saved_log(self) -> bytes:
        """All of answers.jsonl, even if the folder has been deleted."""
        with self._state.changing():
            assert self._job.log.file
            self._job.log.file.seek(0)
            return self._job.log.file.read()
