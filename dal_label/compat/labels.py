"""dal_label.labels, as in dal 0.3."""

from dal_label.reading.spelling import class_name

__all__ = ["class_name"]
