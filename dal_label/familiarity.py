"""Whether new texts are less familiar than those of the file that was labelled.

A text's familiarity is the similarity of its wording to its nearest neighbours in that file. The model's
own confidence has no fair baseline: it has learnt the chosen texts, and those left over are the easy ones.
So its share of unsure predictions is shown, but decides nothing.
"""

import heapq
from collections.abc import Collection, Iterable
from typing import NamedTuple

from scipy.stats import fisher_exact

from dal_label.store.answers import text_id
from dal_text.classifier import Classifier
from dal_text.model.features import Wording, pool_without_glove

SAMPLE = 2000  # texts of each file, at most
FEWEST = 20  # and at least
NEIGHBOURS = 3
DENSE_SIZE = 0.25  # of topics and pieces of words, beside the terms
USUAL = 0.05  # the share of the labelled file that counts as unfamiliar
LEVEL = 0.01  # of the test that the new file has more
RATIO = 1.5  # and at least this many times more, as a large file makes any difference significant
SURE = 0.7  # a prediction with a lower probability is unsure


class Familiarity(NamedTuple):
    new: list[str]  # the texts that were compared
    unfamiliar: list[str]  # of those, the least familiar first
    usual: float  # the share of such texts in the labelled file
    p: float

    @property
    def share(self) -> float:
        return len(self.unfamiliar) / len(self.new)

    @property
    def is_clearly_less(self) -> bool:
        return self.p < LEVEL and self.share >= RATIO * self.usual


def sample(texts: Iterable[str]) -> list[str]:
    """Distinct texts, at random and whatever their order, in bounded memory."""
    kept: set[str] = set()
    for text in texts:
        kept.add(text)
        if len(kept) > 10 * SAMPLE:
            kept = set(heapq.nsmallest(SAMPLE, kept, key=text_id))
    return heapq.nsmallest(SAMPLE, kept, key=text_id)


def unsure(model: Classifier, texts: list[str]) -> float:
    """The share of unsure predictions."""
    return float((model.predict(texts).amax(-1) < SURE).float().mean())


def compare(labelled_file: Collection[str], texts: Iterable[str]) -> Familiarity | None:
    """Of `texts`, only those that the labelled file lacks are compared. None if either are too few."""
    new = sample(text for text in texts if text and text not in labelled_file)
    if min(len(new), len(labelled_file)) < FEWEST:
        return None
    old = sample(labelled_file)
    pool = pool_without_glove(old + new)  # of both, so that it favours neither
    points = Wording(pool, DENSE_SIZE).points(pool.task.texts)
    similar_NM = points.similarity(points[list(range(len(old)))])
    similar_NM.fill_diagonal_(-1)  # an old text is not its own neighbour
    old_M, new_N = similar_NM.topk(NEIGHBOURS).values.mean(1).split([len(old), len(new)])
    threshold = old_M.quantile(USUAL) - 1e-4  # less than this, and not by rounding alone
    usual = int((old_M < threshold).sum())
    unfamiliar = [new[at] for at in new_N.argsort(stable=True) if new_N[at] < threshold]
    counts = [[len(unfamiliar), len(new) - len(unfamiliar)], [usual, len(old) - usual]]
    p = fisher_exact(counts, alternative="greater").pvalue
    return Familiarity(new, unfamiliar, usual / len(old), float(p))
