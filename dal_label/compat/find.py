"""dal_label.find, as in dal 0.3."""

from dal_label.model.find import dried_up, status

__all__ = ["dried_up", "status"]
