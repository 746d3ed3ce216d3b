"""How well a stored model's uncertainty flags its wrong predictions, and the texts of other corpora."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

import dal
from dal_runs.metrics import metrics
from dal_runs.names import title
from dal_runs.settings import RunSettings
from dal_text.classifier import Classifier
from dal_text.files.spelling import class_name
from dal_text.files.table import Table
from dal_text.study import splitter

MOST_TEXTS = 1000  # of the test set, and of each foreign corpus
LEAST_MATCHED = 20
Figures = dict[str, float]


def foreign_texts(text_column: Sequence[str], familiar: list[str], s: RunSettings, name: str) -> list[str]:
    """The distinct texts of a named corpus or of a file that are not `familiar`, in a fixed random order."""
    if name in ("demo", *dal.CORPORA):
        texts = [text for text, _ in dal.named_examples(replace(s, dataset=name))]
    else:
        texts = [record.text for record in Table(name, text_column, quiet=True)]
    return sorted(set(texts) - {"", *familiar}, key=dal.digest)


def auroc(flagged_M: Tensor, others_N: Tensor, compared_MN: Tensor | None = None) -> float:
    """The share of the pairs in which the text to flag has the higher score. A tie counts half."""
    wins_MN = ((flagged_M[:, None] - others_N).sign() + 1) / 2
    return float(wins_MN.mean() if compared_MN is None else wins_MN[compared_MN].mean())


def matched(texts: list[str], familiar: list[str], s: RunSettings) -> tuple[list[str], Tensor]:
    """Foreign texts that are as long as some familiar one, within 5%, and which pairs [M, N] are so."""

    def lengths(texts: list[str]) -> Tensor:
        return torch.tensor([len(splitter(s)(text)[: s.max_words]) for text in texts])

    texts = texts[: 10 * MOST_TEXTS]
    alike_MN = (lengths(texts)[:, None] / lengths(familiar)).log().abs() < 0.05
    rows = alike_MN.any(1).nonzero()[:MOST_TEXTS, 0]
    return [texts[row] for row in rows], alike_MN[rows]


def readings(model: Classifier, texts: list[str], counts: list[int], s: RunSettings) -> dict[int, Tensor]:
    """probs[T, N, C] for each T that the model can give. T = 1 is one network, with dropout off."""
    probs_TNC = model.sample(texts, max(counts)).double()
    one_1NC = probs_TNC[:1] if s.posterior == "ensemble" else model.predict(texts)[None].double()
    return {min(count, len(probs_TNC)): probs_TNC[:count] for count in sorted(counts)} | {1: one_1NC}


def measured(
    folder: Path, s: RunSettings, examples: dal.Examples, foreign: dict[str, list[str]], counts: list[int]
) -> Iterator[tuple[str, int, Figures]]:
    """For each score and T: accuracy, calibration error and AUROCs, on held-out `examples`."""
    model = Classifier.load(folder)
    texts, truth = map(list, zip(*examples[:MOST_TEXTS], strict=True))
    spelling = {class_name(name): name for name in model.classes}
    truth = [spelling[class_name(label)] for label in truth]
    truth_N = torch.tensor([model.classes.index(label) for label in truth])
    others = {}
    for name, candidates in foreign.items():
        kept, alike_MN = matched(candidates, texts, s)
        if min(len(kept), int(alike_MN.any(0).sum())) >= LEAST_MATCHED:
            others[name] = readings(model, kept, counts, s), alike_MN
        else:
            dal.note_once(f"Left out {name}: under {LEAST_MATCHED} new texts match {title(s)} in length.")
    for count, probs_TNC in readings(model, texts, counts, s).items():
        mean_NC = probs_TNC.mean(0)
        row = metrics(mean_NC, truth, model.classes)
        wrong_N = mean_NC.argmax(-1) != truth_N
        scores = dict(softmax=dal.entropy) if count == 1 else dict(entropy=dal.entropy, bald=dal.bald)
        for score_name, score in scores.items():
            scores_N = score(probs_TNC)
            figures = dict(accuracy=row["accuracy"], calibration=row["calibration"])
            figures["wrong"] = auroc(scores_N[wrong_N], scores_N[~wrong_N])
            for name, (by_count, alike_MN) in others.items():
                scores_M = score(by_count[count])
                figures[f"foreign:{name}"] = auroc(scores_M, scores_N, alike_MN)
                figures[f"hard:{name}"] = auroc(scores_N[wrong_N], scores_M, alike_MN.T[wrong_N])
            yield score_name, count, {name: round(value, 4) for name, value in figures.items()}
