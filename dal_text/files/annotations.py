"""Which labels count in what labelling tools export: Label Studio, Argilla and Prodigy."""

import itertools
from typing import Any

from dal_text.files import source
from dal_text.files.spelling import as_list

ANNOTATIONS = ("annotations", "completions")  # Label Studio's key for a list with a member for each person
CHOICES = "result.value.choices"
UNFINISHED = ("draft", "discarded")  # the status of a response in Argilla
PRODIGY_ANSWERS = ("accept", "reject", "ignore")


def follow(value: Any, path: str) -> Any:
    """The value at a path such as `data.text` or `labels.0`. A list of one stands for its member."""
    key, _, rest = path.partition(".")
    if isinstance(value, dict):
        value = value.get(key)
    elif not isinstance(value, list):
        return None
    elif key.isdecimal() and len(key) < 8:
        value = value[int(key)] if int(key) < len(value) else None
    else:
        members = [item for item in value if isinstance(item, dict) and item.get("status") not in UNFINISHED]
        found = [follow(item, path) for item in members]
        found = [item for item in found if item is not None]
        return found[0] if len(found) == 1 else found or None
    return follow(value, rest) if rest else value


def is_cancelled(annotation: Any) -> bool:
    return isinstance(annotation, dict) and bool(annotation.get("was_cancelled") or annotation.get("skipped"))


def votes(record: dict[str, Any], path: str) -> list[Any]:
    """The values at a path: one for each annotation that was not cancelled, or else just the one."""
    key, _, rest = path.partition(".")
    if key not in ANNOTATIONS or not isinstance(record.get(key), list):
        return [follow(record, path)]
    kept = [None if is_cancelled(annotation) else annotation for annotation in record[key]]
    if rest.partition(".")[0].isdecimal():
        return [follow(kept, rest)]
    return [follow(annotation, rest) for annotation in kept]


def submitted(cell: str, status: str, where: str) -> str:
    """The label of Argilla's flat export, which has a list of responses, and another with their statuses."""
    responses, statuses = as_list(cell) or [cell], as_list(status) or [status]
    pairs = zip(responses, itertools.cycle(statuses))
    kept = [str(label) for label, state in pairs if label is not None and state not in UNFINISHED]
    return source.agreed(source.placed(where, kept))


def judged(cell: str, answer: str) -> str:
    """In Prodigy a label is a question, and only the answer `accept` confirms it."""
    if answer == "ignore":
        return source.Ignored(cell)
    return source.Rejected(cell) if answer == "reject" and cell != answer else cell


def choices_path(record: dict[str, Any]) -> str:
    """The path to the classes, if this is a task of Label Studio's that has some."""
    paths = [f"{key}.{CHOICES}" for key in ANNOTATIONS if key in record]
    return next((path for path in paths if any(votes(record, path))), "")
