"""Knows dal's own output when it is read again, and tells the person's answers from the model's guesses."""

import re
from collections.abc import Iterable, Sequence

from dal_text.files.contents import Record
from dal_text.files.spelling import class_name, counted

PREDICTIONS = ("predicted", "probability", "uncertainty")
ANSWERS = ("answer", "final_label")


def added_columns(columns: Sequence[str]) -> dict[int, str]:
    """The columns that dal added, if it wrote the table, each by its name without any `dal_` before it."""
    names = [re.sub("^(dal_)+", "", column) for column in columns]
    if not set(PREDICTIONS) <= set(names):
        return {}
    first = names.index("predicted")  # the person's own come before, and may have an `answer` too
    return {at: name for at, name in enumerate(names) if at >= first and name in (*PREDICTIONS, *ANSWERS)}


def offer_answers(columns: Sequence[str], label_at: int | None, records: Iterable[Record]) -> list[str]:
    """A notice that names the column of answers, unless the labels that were read are just those."""
    added = added_columns(columns)
    answer_at = max((at for at, name in added.items() if name == "answer"), default=None)
    if answer_at is None or answer_at == label_at:
        return []
    offer = f"--label-column {columns[answer_at]}"
    if label_at in added and added[label_at] in ("predicted", "final_label"):
        return [f"These labels include the model's guesses: {offer} reads only your own."]
    pairs = ((record.cells[answer_at], record.label) for record in records)
    count = sum(class_name(answer) not in ("", class_name(label)) for answer, label in pairs)
    unused = f"Not used: {counted(count, 'answer')} of yours in this download"
    return [f"{unused}. {offer} reads them, without the model's guesses."] if count else []
