"""How far each precision of the C kernel is from `reference`, on trained models and the same masks.

    python experiments/agreement.py docs/results/agreement.csv

A model is trained on random labels, and scores a sample of the pool. `queries` is the share of the best texts
by BALD that are also `reference`'s. The row `other masks` gives that for another draw, in float32.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keeping
import torch
from torch import Tensor

import dal
from dal_runs.data import study_for
from dal_runs.settings import configure

CASES = [  # `reference` is slow on long texts at the thesis's width, so that case is smaller
    dict(preset="fast", dataset="imdb", labels=1225, texts=2000, passes=8, query=100),
    dict(preset="fast", dataset="trec", labels=510, texts=2000, passes=8, query=100),
    dict(preset="thesis", dataset="subj", labels=510, texts=2000, passes=100, query=10),
    dict(preset="thesis", dataset="imdb", labels=225, texts=200, passes=20, query=10),
]
CHUNK = 100  # texts of like length, so that `reference` pads little


def scored(model: Any, texts: dal.Texts, passes: int, engine: dal.Engine, draw: int = 0) -> Tensor:
    """Probabilities [T, N, C] on this engine. Calls with one `draw` have the same masks."""
    if isinstance(model, dal.Mix):
        model = model._replace(lstm=replace(model.lstm, backend=engine))
    else:
        model = replace(model, backend=engine)
    parts = []
    for first in range(0, len(texts), CHUNK):
        with dal.stream("masks", draw):
            parts.append(model.passes(texts[first : first + CHUNK], passes))
    return torch.cat(parts, 1).double()


def measure(preset: str, dataset: str, labels: int, texts: int, passes: int, query: int) -> Iterator[dal.Row]:
    s = dal.settle_device(configure(preset=preset, dataset=dataset, device="cpu"))
    study = study_for([s])
    task, pooled = study.task, s.readout == "pooled"
    learner = dal.AnyMethod(task, study.idf_V, s).learn
    model: Any = dal.teach(task, learner, study.corpus.oracle(task.pool[:labels]), 0, None, 0).model
    sample = task.texts[task.pool[labels:][:texts]]
    sample = sample[sample.lengths_N.argsort(descending=True)]
    want_TNC = scored(model, sample, passes, dal.Engine("reference", "float32", pooled))

    def agreeing(probs_TNC: Tensor) -> float:
        ours, theirs = (dal.best(dal.bald(probs), query) for probs in (probs_TNC, want_TNC))
        return float(torch.isin(ours, theirs).float().mean())

    lstm, inputs = (model.lstm, model.reads(sample)) if s.linear else (model, sample)
    engines = [dal.Engine("c", precision, pooled) for precision in dal.c_precisions()]
    for engine in [*engines, dal.Engine("torch", "bfloat16", pooled)]:
        probs_TNC = scored(model, sample, passes, engine)
        gaps_TNC = (probs_TNC - want_TNC).abs()
        with dal.stream("read-outs"), torch.no_grad():
            read_out = dal.difference(lstm.noisy(2), inputs[:: texts // 50], engine)
        row = dict(read_out=read_out, probability=float(gaps_TNC.max()), typical=float(gaps_TNC.mean()))
        yield dict(precision=engine.precision, queries=agreeing(probs_TNC)) | row
    yield dict(precision="other masks", queries=agreeing(scored(model, sample, passes, engines[-1], draw=1)))


def main() -> None:
    print(keeping.filled(keeping.table_argument(__doc__).parse_args().table, CASES, measure).to_string())


if __name__ == "__main__":
    sys.exit(dal.guarded("agreement", main))
