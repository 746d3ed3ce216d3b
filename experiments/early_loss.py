"""Why the thesis's BALD loses on TREC with few labels: a check against baal, and two controls for length.

python experiments/early_loss.py docs/results/baal.csv      # needs baal
python dal.py --preset thesis --dataset trec --acq experiments/early_loss.py:at_random_lengths
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keeping
import torch
from torch import Tensor

import dal

SEEDS, LABELS, TEXTS, PASSES, QUERY = 3, 110, 1000, 32, 50


def at_lengths(wanted: Tensor, lengths_N: Tensor, scores_N: Tensor) -> Tensor:
    """For each wanted length, the position of the best-scored text of that length that is still free."""
    order_N = dal.best(scores_N, len(scores_N))
    counts = wanted.bincount().tolist()
    return torch.cat([order_N[lengths_N[order_N] == length][:count] for length, count in enumerate(counts)])


def lengths_of(texts: list[str]) -> Tensor:
    return torch.tensor([len(dal.tokenise(text)) for text in texts])


def at_random_lengths(probs_TNC: Tensor, context: Any) -> Tensor:
    """BALD's choice among texts as long as random's, which are the first of the sample."""
    lengths_N = lengths_of(context.texts)
    return context.rows[at_lengths(lengths_N[: context.query], lengths_N, dal.bald(probs_TNC))]


def at_balds_lengths(probs_TNC: Tensor, context: Any) -> Tensor:
    """A random choice among texts as long as BALD's."""
    lengths_N = lengths_of(context.texts)
    wanted = lengths_N[dal.best(dal.bald(probs_TNC), context.query)]
    return context.rows[at_lengths(wanted, lengths_N, dal.uniform(probs_TNC))]


def against_baal(seed: int) -> Iterator[dal.Row]:
    """One trained model, scored as a run scores it, and by baal's BALD on the passes of `reference`."""
    from baal.active.heuristics import BALD

    given = dict(dataset="trec", preset="thesis", device="cpu", seed=seed)
    s = dal.settle_device(dal.Experiment(**dal.with_preset("simulate", given)))
    study = dal.named_study(s)
    task = study.task
    start = dal.start_set(task.pool, study.corpus.labels, LABELS, seed)
    learner = dal.AnyMethod(task, study.idf_V, s).learn
    model: Any = dal.teach(task, learner, study.corpus.oracle(start), 0, None, seed).model
    texts = task.texts[[row for row in task.pool if row not in start][:TEXTS]]
    with dal.stream(seed, "passes"):
        ours_N = dal.bald(model.passes(texts, PASSES).double())
    with dal.stream(seed, "passes"):
        plain_TNC = replace(model, backend=dal.Engine("reference", "float32", False)).passes(texts, PASSES)
    theirs_N = torch.tensor(BALD().get_uncertainties(plain_TNC.permute(1, 2, 0).numpy()))
    queried = dal.best(ours_N, QUERY)
    lengths_N = texts.lengths_N.double()
    yield dict(
        same_queries=float(torch.isin(queried, dal.best(theirs_N, QUERY)).float().mean()),
        largest_difference=float((ours_N - theirs_N).abs().max()),
        correlation_with_length=float(torch.stack([ours_N, lengths_N]).corrcoef()[0, 1]),
        words_queried=float(lengths_N[queried].mean()),
        words_in_pool=float(lengths_N.mean()),
        words_in_test=float(task.texts[study.corpus.splits["test"]].lengths_N.float().mean()),
    )


def main() -> None:
    table = keeping.table_argument(__doc__).parse_args().table
    print(keeping.filled(table, [dict(seed=seed) for seed in range(SEEDS)], against_baal).to_string())


if __name__ == "__main__":
    sys.exit(dal.guarded("early_loss", main))
