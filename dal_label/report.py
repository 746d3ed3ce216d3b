"""What is said of a model."""

from __future__ import annotations

from typing import Any

import dal
from dal_label.answers import Job
from dal_label.display import SHOWN


def report(classifier: dal.Classifier, notes: dict[str, Any], job: Job, batch: int) -> str:
    """How much the predictions have moved. Few new labels move little, so such a round does not count."""
    notes.setdefault("sample", [text[:SHOWN] for text in job.texts[:1000]])
    count, line = job.count(), f"Trained on {job.count():,} labels."
    if "labels" in notes and abs(count - notes["labels"]) < batch / 2:
        return line
    predicted = [classifier.classes[c] for c in classifier.predict(notes["sample"]).argmax(-1)]
    notes.update(labels=count, predictions=[*notes.get("predictions", [])[-3:], predicted])
    changed, settled = dal.settling(notes["predictions"])
    if changed is not None:
        line += f" Predictions changed for {changed:.1%} of a fixed sample of {len(predicted):,} texts."
    return line + " They have settled: more labels are unlikely to change much." * settled
