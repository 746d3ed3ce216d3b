"""dal_label.classifier, as in dal 0.3."""

from dal_label.model.classifier import Classifier, learn

__all__ = ["Classifier", "learn"]
