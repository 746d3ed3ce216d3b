"""The recipe that the author's own code runs, as a learner, and the steps from it to the thesis's text.

    python dal.py --preset thesis --learner experiments/author.py:recipe --dataset subj

It follows LIAMF-USP/deep_active_learning at commit 97fa1af; nothing in it was fitted to his results.
Sizes, rates and epochs are the run's settings. Axes are named as in dal.py.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

import dal
from dal_text.own_model import Context
from dal_text.settings import Settings
from dal_text.vectors import load_glove

BUCKET = 30  # a minibatch's texts come from one range of lengths, this many words wide
PUNCTUATION = set("(),!?")


def cleaned(text: str, max_words: int) -> list[str]:
    text = re.sub(r"<br\s*/?>|https?://\S+", " ", text.lower())
    text = re.sub(r"[^a-z0-9(),!?']", " ", text)
    text = re.sub(r"'s|'m|'ve|n't|'re|'d|'ll", r" \g<0>", text)
    return re.sub(r"[(),!?]", r" \g<0> ", text).split()[:max_words]


class Vocabulary(NamedTuple):
    rows: dict[str, int]  # every other word is <unk>, which is row 0
    max_words: int

    def encode(self, texts: list[str]) -> dal.Texts:
        ids = [[self.rows.get(word, 0) for word in cleaned(text, self.max_words)] for text in texts]
        words = torch.tensor([word for text in ids for word in text] + [0])
        return dal.Texts.of(words, torch.tensor(list(map(len, ids))))


def word_vectors(pool: list[str], s: Settings, all_words: bool) -> tuple[Vocabulary, Tensor]:
    """His vocabulary comes from a second tokeniser, which sees no punctuation and no test text."""
    glove = load_glove(s)
    dal.require(glove.words, "the author's recipe needs GloVe: give --dataset imdb or subj, or --vectors")
    words = glove.words
    if not all_words:
        seen = {word for text in pool for word in cleaned(text, s.max_words)} - PUNCTUATION
        words = [word for word in words if word in seen]
    with dal.stream("<unk>"):  # drawn once, when he prepares the data
        unk_1D = torch.empty(1, glove.table_VD.shape[1]).uniform_(-1, 1)
    rows = {word: row for row, word in enumerate(words, 1)}
    return Vocabulary(rows, s.max_words), torch.cat([unk_1D, glove.look_up(words)])


def decayed(weights: Tensor, rates: Iterable[float], l2: float) -> Tensor:
    """What Adam makes of weights whose only gradient is L2's: a step moves each towards 0 by about its rate.

    That depends on a weight's first value alone, so it is worked out on a grid, and interpolated.
    """
    grid = torch.linspace(float(weights.min()), float(weights.max()), 10_001)
    moved = grid.clone()
    adam = torch.optim.Adam([moved], fused=True)
    for lr in rates:
        moved.grad = l2 * moved
        adam.param_groups[0]["lr"] = lr
        adam.step()
    return torch.from_numpy(np.interp(weights.cpu(), grid, moved)).to(weights)


def dropout(table_VD: Tensor, rate: float) -> Tensor:
    """On a CPU this gives what torch's own dropout gives, draw for draw, and is faster."""
    if not rate:
        return table_VD
    keep = 1 - rate
    kept_VD = torch.rand_like(table_VD, dtype=torch.float64) < keep
    return table_VD * kept_VD.float().div_(keep)


@dataclass(frozen=True)
class AuthorsLstm(dal.TunedLstm):
    l2_everywhere: bool = True
    drop_elements: bool = True

    def noisy(self, count: int) -> dal.Nets:
        """Single elements of the embedding matrix are dropped, in place of its rows."""
        if not self.drop_elements:
            return super().noisy(count)
        network = self.network._replace(table_VD=dropout(self.network.table_VD, self.s.drop_word))
        return dal.draw(network, count, replace(self.s, drop_word=0.0))

    def passes(self, texts: dal.Texts, count: int) -> Tensor:
        """One at a time, as each pass has a table of its own."""
        return torch.cat([dal.Lstm.passes(self, texts, 1) for _ in range(count)])

    def epoch(self, texts: dal.Texts) -> list[Tensor]:
        order_N = torch.randperm(len(texts))
        bucket_N = texts.lengths_N[order_N] // BUCKET
        buckets = [order_N[bucket_N == bucket] for bucket in bucket_N.unique()]
        batches = [batch for bucket in buckets for batch in bucket.split(self.s.batch)]
        return [batches[at] for at in torch.randperm(len(batches))]

    def penalty(self, labels: int) -> Tensor:
        if not self.l2_everywhere:
            return super().penalty(labels)
        return self.s.l2 / 2 * torch.stack([weight.square().sum() for weight in self.weights()]).sum()

    def fit(self, texts: dal.Texts, labels_N: Tensor, share: float = 1) -> Self:
        """dal trains only the vectors of the texts' words, so L2's effect on the others is added here."""
        steps = math.ceil(share * (self.s.epochs * len(self.epoch(texts)) or self.s.steps))
        counted = replace(self, s=replace(self.s, epochs=0, steps=steps))
        network = dal.TunedLstm.fit(counted, texts, labels_N).network
        if self.l2_everywhere and self.s.tune_vectors:
            used_U = dal.compact(texts)[0].to(network.table_VD.device)
            table_VD = decayed(self.network.table_VD, counted.schedule(len(texts), 1), self.s.l2)
            network = network._replace(table_VD=table_VD.index_copy(0, used_U, network.table_VD[used_U]))
        return replace(self, network=network)


class QuickLstm(AuthorsLstm):
    """The same training in less time, as masks are drawn only for a minibatch's words. The draws differ."""

    def backward(self, texts: dal.Texts, labels_N: Tensor) -> None:
        """The word vectors' gradient, with L2's part, is written directly."""
        assert self.l2_everywhere
        table_VD = self.network.table_VD
        used_U, texts = dal.compact(texts)
        table_UD = table_VD.detach()[used_U].requires_grad_()
        AuthorsLstm.backward(replace(self, network=self.network._replace(table_VD=table_UD)), texts, labels_N)
        assert table_UD.grad is not None
        table_VD.grad = self.s.l2 * table_VD.detach()
        table_VD.grad[used_U] += table_UD.grad

    def penalty(self, labels: int) -> Tensor:
        """L2 on all but the word vectors, whose part is in `backward`."""
        squares = [tensor.square().sum() for layer in self.network.layers() for tensor in layer.tensors()]
        return self.s.l2 / 2 * torch.stack(squares).sum()


class Trained(NamedTuple):
    lstm: AuthorsLstm
    vocabulary: Vocabulary

    def predict_proba(self, texts: list[str]) -> Tensor:
        return self.lstm.predict(self.vocabulary.encode(texts))

    def sample(self, texts: list[str]) -> Tensor:
        used_U, encoded = dal.compact(self.vocabulary.encode(texts))  # so that each pass draws a small mask
        network = self.lstm.network._replace(table_VD=self.lstm.network.table_VD[used_U])
        return replace(self.lstm, network=network).passes(encoded, self.lstm.s.passes)


def recipe(
    texts: list[str],
    labels: list[str],
    context: Context,
    all_words: bool = False,
    model: Callable[..., AuthorsLstm] = AuthorsLstm,
    **mended: bool,
) -> Trained:
    s = replace(context.settings, drop_output=None)  # his head reads the masked state, whatever this rate
    labels_N = torch.tensor([context.classes.index(label) for label in labels])
    if context.last:
        lstm, vocabulary = context.last
        return Trained(lstm.fit(vocabulary.encode(texts), labels_N, s.later_share), vocabulary)
    vocabulary, table_VD = word_vectors(context.pool, s, all_words)
    network = dal.new_model(table_VD.to(s.device), s, len(context.classes)).network
    bound = math.sqrt(3 / len(context.classes))  # Glorot's, for a vector
    network.head[-1].bias.uniform_(-bound, bound)
    lstm = model(network, s, dal.Engine.of(s), **mended)
    return Trained(lstm.fit(vocabulary.encode(texts), labels_N), vocabulary)


quick = partial(recipe, model=QuickLstm)

# From his code to his text. Each keeps the changes of those above it.
all_words = partial(recipe, all_words=True)
l2_on_layers = partial(all_words, l2_everywhere=False)
rows_dropped = partial(l2_on_layers, drop_elements=False)
