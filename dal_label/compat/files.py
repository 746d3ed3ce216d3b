"""dal_label.files, as in dal 0.3."""

from dal_label.reading.source import MAX_CHARACTERS
from dal_label.reading.spelling import class_name, tidy
from dal_label.reading.table import ENDINGS, MAX_CLASSES, Record, Table

__all__ = ["ENDINGS", "MAX_CHARACTERS", "MAX_CLASSES", "Record", "Table", "class_name", "tidy"]
