"""Deep active learning for text: choose the texts that are worth labelling.

A variational LSTM over GloVe, Monte Carlo dropout for its uncertainty, and the loop of Moura 2018, "Deep
Active Learning using Monte Carlo Dropout". Equation (eq.), section (§) and table numbers are that thesis's.

    python dal.py --acq random bald                            a synthetic demo; no download
    python dal.py --dataset imdb --acq bald                    the `fast` preset
    python dal.py --dataset imdb --acq bald --preset thesis    the thesis's protocol
    python dal.py train --dataset subj                         all labels: the ceiling

The second command reaches 0.879 with 1,225 labels (the thesis: 0.683) in 328 s on two Xeon cores; one seed,
a subset of GloVe. docs/results.md has the rest. The CUDA paths have not yet been run on a GPU.

One idea carries the design. A pass uses one set of masks for all texts, so a dropped unit can be removed
instead of multiplied by zero, and each pass is a small, ordinary LSTM:

    model --draw--> T networks --back end, head--> probs_TNC --acquisition--> scores_N --> Q rows

A tensor's name ends in its axes:
    T passes    N texts    L words of a text    C classes    V vocabulary    U words in use
    D width of a word vector    H units    G the four gates    K = D + H    R read-outs of a unit (1 or 2)

Sections. The thesis's method is 2 to 6; the rest feeds it, adds to it, stores it or makes it faster.
    1 settings    2 model    3 passes    4 acquisition    5 training    6 loop
    7 beyond the thesis    8 data and vectors    9 run folders and classifiers    10 search
    11 fast back ends    12 command line
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import http.client
import io
import itertools
import json
import math
import os
import platform
import re
import sys
import tarfile
import time
import unicodedata
import urllib.request
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import Field, asdict, dataclass, field, fields, replace
from datetime import timedelta
from functools import cache, cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import filelock
import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch.utils.deterministic
from torch import Tensor
from tqdm import tqdm

with suppress(ImportError):  # only the `triton` back end needs it
    import triton
    import triton.language as tl

__all__ = ["Classifier", "Table", "UserError", "acquire", "class_name", "learn", "main", "settling"]
__version__ = "0.2.0"


# ==== 1. Settings and presets ===============================================================================


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""


def require(holds: object, message: str) -> None:
    if not holds:
        raise UserError(message)


LOOPS = ("retrain", "ceal", "continuous", "head")
POSTERIORS = ("dropout", "softmax", "ensemble", "bbb")


def setting(default: Any, text: str, low: float = 0, below: float = 2**31, among: Any = None) -> Any:
    """A field of Settings: a number in [low, below), or one of the names that `among()` returns."""
    return field(default=default, metadata={"help": text, "low": low, "below": below, "among": among})


@dataclass(frozen=True)
class Settings:
    """One run. The defaults are the thesis's (Table 5.8); a run's folder is named after what differs."""

    dataset: str = setting("demo", "demo (synthetic), imdb, subj, trec, or a file of labelled texts")
    preset: str = setting("fast", "the source of every setting not given", among=lambda: PRESETS)
    acq: str = setting("bald", "how texts are scored; a run for each", among=lambda: ACQUISITIONS)
    seed: int = setting(0, "a run for each; methods with one seed share their start")
    loop: str = setting("retrain", "what a round trains", among=lambda: LOOPS)
    posterior: str = setting("dropout", "where the passes come from", among=lambda: POSTERIORS)
    init: int = setting(10, "labels in the random start set", low=1)
    rounds: int = setting(100, "queries after the start set")
    stop: bool = setting(False, "end early once the predictions have settled")
    query: int = setting(10, "texts labelled in a round, Q", low=1)
    pool_sample: int = setting(2000, "unlabelled texts scored in a round", low=1)
    passes: int = setting(100, "Monte Carlo passes, T", low=1, below=100_001)
    members: int = setting(5, "networks in an ensemble", low=2, below=101)
    race: bool = setting(False, "spend passes only on texts that can still be among the best Q")
    shortlist: int = setting(1, "query the Q texts that best cover the best this many times Q", low=1)
    warm_up: int = setting(0, "with fewer labels than this, a shortlist is the whole sample")
    ceal_delta: float = setting(0.005, "CEAL's first threshold, in bits")
    ceal_decay: float = setting(1e-6, "CEAL's dr")
    refresh: int = setting(5, "the head loop retrains the whole network every this many rounds", low=1)
    split: str = setting("test", "where accuracy is measured", among=lambda: ("test", "validation"))
    test_sample: int = setting(0, "rounds before the last are tested on this many fixed texts; 0 for all")

    text_column: str = setting("text", "the column of a file that holds the texts")
    label_column: str = setting("label", "the column of a file that holds the classes")
    encoding: str = setting("utf-8", "the encoding of a file")
    max_words: int = setting(600, "words kept of each text", low=1, below=10_001)
    vectors: str = setting("glove", "glove (6B, 100d), the path of a GloVe text file, or none")
    pool_dims: int = setting(0, "dimensions learnt from the unlabelled pool for each word", below=1025)
    tune_vectors: bool = setting(True, "train the word vectors; otherwise they are standardised and frozen")
    units: int = setting(285, "width of the LSTM", low=1, below=1025)
    readout: str = setting("last", "last state, or maximum and mean", among=lambda: ("last", "pooled"))
    hidden: int = setting(0, "width of a hidden layer in the head; 0 for none", below=8193)
    linear: bool = setting(False, "add a linear path: logistic regression on TF-IDF, with its own loss")
    drop_word: float = setting(0.5, "drop rate of word types (rows of the embedding matrix)", below=1)
    drop_vector: float = setting(0.5, "drop rate of a word vector's elements", below=1)
    drop_state: float = setting(0.5, "drop rate of the recurrent state", below=1)
    drop_output: float | None = setting(None, "gives the output its own mask, not the state's", below=1)

    epochs: int = setting(150, "epochs of a training; 0 to train for --steps")
    steps: int = setting(0, "Adam steps of a training, whatever the number of labels, if --epochs is 0")
    later_share: float = setting(1 / 3, "length of a training that goes on from kept weights", low=1e-3)
    batch: int = setting(64, "texts in a minibatch", low=1)
    sort_batches: bool = setting(False, "fill a minibatch with texts of similar length")
    lr: float = setting(0.001, "Adam's learning rate", low=1e-12)
    anneal: bool = setting(False, "lower the learning rate to 0 over the second half of a training")
    l2: float = setting(0.00031, "the loss gains l2 / 2 times the squared weights of the LSTM and the head")
    smoothing: float = setting(0.0, "label smoothing", below=1)
    clip: float = setting(5.0, "largest gradient norm", low=1e-12)

    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    backend: str = setting("auto", "what runs the Monte Carlo passes", among=lambda: ("auto", *BACKENDS))
    precision: str = setting("auto", "of the Monte Carlo passes", among=lambda: ("auto", *TOLERANCE))
    out: str = setting("runs", "where run folders go")
    data_dir: str = setting("", "where corpora and GloVe are kept; else $DAL_DATA, else ~/.cache/dal")

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, name, rule = getattr(self, spec.name), flag(spec.name), spec.metadata
            typed = isinstance(value, int | float if kind(spec) is float else kind(spec))
            require(typed or value is spec.default, f"{name} is {value!r}: give a value of type {spec.type}")
            if rule["among"]:
                names = rule["among"]()
                require(value in names, f"{name} {value!r} is unknown: choose from {', '.join(names)}")
            elif isinstance(value, int | float):
                low, below = rule["low"], rule["below"]
                require(low <= value < below, f"{name} is {value}: give at least {low} and less than {below}")

    @property
    def sets(self) -> int:
        """How many networks stand for the posterior."""
        return {"softmax": 1, "ensemble": self.members}.get(self.posterior, self.passes)

    @property
    def ceal_score(self) -> str:
        return "entropy" if self.posterior == "softmax" else "bald"

    @property
    def all_labels(self) -> bool:
        return self.init > MAX_TEXTS

    @property
    def shortlists(self) -> bool:
        return self.shortlist > 1 and ACQUISITIONS[self.acq].ranks

    @property
    def warms_up(self) -> bool:
        """Whether a simulation has a round that the warm-up changes."""
        return self.shortlists and self.init < self.warm_up

    @property
    def races(self) -> bool:
        """Racing is off wherever every text's full score matters."""
        sampled = self.posterior in ("dropout", "bbb")
        return self.race and sampled and self.loop != "ceal" and ACQUISITIONS[self.acq].ranks


def kind(spec: Field[Any]) -> type:
    return float if spec.default is None else type(spec.default)


def flag(name: str) -> str:
    return "--seeds" if name == "seed" else "--" + name.replace("_", "-")


Overrides = dict[str, Any]
PROTOCOLS: dict[str, Overrides] = {  # §4.1.2, §4.3.2, §5.3.7; the thesis has no other corpus
    "imdb": dict(init=225),
    "subj": dict(rounds=400, max_words=20),
}
PRESETS: dict[str, Overrides] = {
    "fast": dict(
        acq="margin", rounds=10, query=100, passes=16, race=True, shortlist=5, warm_up=20, test_sample=2500,
        max_words=600, pool_dims=64, tune_vectors=False, units=128, readout="pooled", linear=True,
        drop_word=0.1, drop_vector=0.25, drop_state=0.25,
        epochs=0, steps=250, batch=32, sort_batches=True, lr=0.004, anneal=True, l2=1e-4,
    ),
    "thesis": dict(),
}  # fmt: skip
FULL_DATA: dict[str, Overrides] = {  # Table 5.4 lists keep probabilities; these are 1 - keep
    "fast": dict(epochs=4),
    "thesis": dict(
        epochs=16, lr=0.0041, drop_word=0.733, drop_vector=0.432, drop_state=0.145, drop_output=0.306
    ),
}


def configure(command: str = "simulate", **given: Any) -> Settings:
    """Layer the settings: the corpus's protocol, the preset, what the choices imply, and what was given."""
    unknown = given.keys() - {spec.name for spec in fields(Settings)}
    require(not unknown, f"no setting is called {', '.join(map(repr, unknown))}: see --help")
    dataset, preset = (str(given.get(name, getattr(Settings, name))) for name in ("dataset", "preset"))
    values = PROTOCOLS.get(dataset, {}) | PRESETS.get(preset, {})
    if dataset == "demo":
        values |= dict(vectors="none", query=20, rounds=6, pool_sample=1000)
    if (values | given).get("vectors") == "none":
        values |= dict(pool_dims=PRESETS["fast"]["pool_dims"])
    if given.get("posterior") in ("ensemble", "bbb"):
        values |= dict(tune_vectors=False)
    if command != "simulate":  # training on all labels is a simulation whose start set is the whole pool
        values |= FULL_DATA.get(preset, {}) | dict(init=2**31 - 1, rounds=0, acq="random")
    if "steps" in given:
        values |= dict(epochs=0)
    return coherent(Settings(**values | given))


def coherent(s: Settings) -> Settings:
    """Refuse settings that are each valid but make no sense together."""
    require(s.epochs or s.steps, "--epochs and --steps are both 0: give one of them")
    require(s.query <= s.pool_sample, f"--query exceeds the --pool-sample of {s.pool_sample}: lower it")
    require(s.vectors != "none" or s.pool_dims, "--vectors none leaves no vectors: add --pool-dims")
    noisy = s.drop_word or s.drop_vector or s.drop_state or s.drop_output
    for name in (s.acq, s.ceal_score) if s.loop == "ceal" else (s.acq,):
        if ACQUISITIONS[name].least_passes > 1:
            why = f"{name} measures disagreement between passes, so it is 0 for every text with"
            require(s.posterior != "softmax", f"{why} --posterior softmax: use --acq entropy")
            require(s.sets > 1, f"{why} one pass: raise --passes")
            require(noisy or s.posterior != "dropout", f"{why} no dropout: raise a drop rate")
    shared = s.posterior in ("ensemble", "bbb") and s.tune_vectors
    require(not shared, f"{s.posterior} needs frozen word vectors: add --no-tune-vectors")
    return s


# ==== 2. Model (§3.4, §4.2.2) ===============================================================================
# Its input is Texts (section 8): word ids, which `padded` lays out as [L, N].


class Model(NamedTuple):
    table_VD: Tensor  # the word vectors, which all networks share
    layers: dict[str, Tensor]  # weights and biases; the leading axis counts the networks
    linear: Linear | None = None  # section 7

    @property
    def networks(self) -> int:
        return len(self.layers["lstm"])

    def each(self, change: Callable[[Tensor], Tensor]) -> Model:
        return self._replace(layers={name: change(weight) for name, weight in self.layers.items()})


class Nets(NamedTuple):
    """T networks, with masks that are already divided by their keep probability."""

    model: Model
    word_TV: Tensor
    vector_TD: Tensor  # these three are small, and stay on the host so that counting them costs no wait
    state_TH: Tensor
    output_TH: Tensor


def new_model(table_VD: Tensor, classes: int, s: Settings) -> Model:
    """One network with fresh Glorot weights."""
    read = s.units * (2 if s.readout == "pooled" else 1)
    shapes: dict[str, tuple[int, ...]] = {"lstm": (4, s.units, table_VD.shape[1] + s.units)}
    shapes |= {"hidden": (s.hidden, read)} if s.hidden else {}
    shapes |= {"head": (classes, s.hidden or read)}
    layers = {}
    for name, (*outputs, inputs) in shapes.items():
        bound = math.sqrt(6 / (math.prod(outputs) + inputs))
        layers[name] = torch.empty(1, *outputs, inputs).uniform_(-bound, bound)
        layers[name + "_bias"] = torch.zeros(1, *outputs)
        if s.posterior == "bbb":  # eq. 3.24: each weight is a Gaussian
            layers[name + "_log_std"] = torch.full_like(layers[name], math.log(0.02))
    layers["lstm_bias"][:, 1] = 1  # the forget gate starts open
    return Model(table_VD, layers).each(lambda weight: weight.to(table_VD.device))


def reference(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """The variational LSTM as its equations are written. The other back ends are tested against it."""
    table_VD, layers, _ = nets.model
    lstm_TGHK, bias_TGH = layers["lstm"], layers["lstm_bias"]
    vector_T1D, state_T1H = nets.vector_TD[:, None].to(table_VD), nets.state_TH[:, None].to(table_VD)
    ids_LN, real_LN = texts.padded()
    h = c = last = top = total = table_VD.new_zeros(len(lstm_TGHK), len(texts), s.units)
    for ids_N, real_N1 in zip(ids_LN, real_LN[..., None], strict=True):
        x = vector_T1D * nets.word_TV[:, ids_N, None] * table_VD[ids_N]  # the same masks at every step
        gates_TGNH = torch.einsum("tghk,tnk->tgnh", lstm_TGHK, torch.cat([x, state_T1H * h], -1))
        i, f, g, o = (gates_TGNH + bias_TGH[:, :, None]).unbind(1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()  # eq. 3.47, 3.48, 3.50, 3.51
        h = o.sigmoid() * c.tanh()  # eq. 3.49, 3.52
        last, top, total = h.where(real_N1, last), top.maximum(h * real_N1), total + h * real_N1
    mean = total / real_LN.sum(0).clamp(min=1)[:, None]
    return torch.stack([top, mean] if s.readout == "pooled" else [last], 2)  # [T, N, R, H]


def head(nets: Nets, read_TNRH: Tensor) -> Tensor:
    """Logits [T, N, C] from a back end's read-out."""
    layers, output_TH = nets.model.layers, nets.output_TH.to(read_TNRH.device, non_blocking=True)
    features = (output_TH[:, None, None] * read_TNRH).flatten(2)
    if "hidden" in layers:
        features = torch.baddbmm(layers["hidden_bias"][:, None], features, layers["hidden"].mT).relu()
    return torch.baddbmm(layers["head_bias"][:, None], features, layers["head"].mT)


# ==== 3. Passes (§3.4.2, §3.6.2) ============================================================================


def draw(model: Model, count: int, s: Settings) -> Nets:
    """Sample `count` networks: masks under `dropout`, weights under `bbb`, else the model as it is."""

    def mask(size: int, rate: float, device: torch.device | None = None) -> Tensor:
        keep = 1 - rate if s.posterior == "dropout" else 1.0
        return (torch.rand(count, size, device=device) < keep) / keep

    words, width = model.table_VD.shape
    word_TV, vector_TD = mask(words, s.drop_word, model.table_VD.device), mask(width, s.drop_vector)
    state_TH = mask(s.units, s.drop_state)
    output_TH = state_TH if s.drop_output is None else mask(s.units, s.drop_output)
    drawn = model.each(lambda weight: weight.expand(count, *weight.shape[1:]))
    for name in matrices(model) if s.posterior == "bbb" else ():  # eq. 3.20
        mean, std = drawn.layers[name], model.layers[name + "_log_std"].exp()
        drawn.layers[name] = mean + std * torch.randn(mean.shape, device=mean.device)
    return Nets(drawn, word_TV, vector_TD, state_TH, output_TH)


def matrices(model: Model) -> list[str]:
    return [name for name in ("lstm", "hidden", "head") if name in model.layers]


def forward(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """Logits [T, N, C]. Texts go through longest first, in chunks that fit in memory."""
    order_N, chunks = texts.lengths_N.argsort(descending=True, stable=True), []
    for rows in order_N.split(texts_at_once(nets, texts, s)):
        logits_TNC = head(nets, BACKENDS[s.backend](nets, texts[rows], s))
        chunks.append(nets.model.linear.join(logits_TNC, texts[rows]) if nets.model.linear else logits_TNC)
    return torch.cat(chunks, 1)[:, order_N.argsort().to(chunks[0].device, non_blocking=True)]


@torch.no_grad()
def passes(model: Model, texts: Texts, count: int, s: Settings) -> Tensor:
    """Probabilities [T, N, C] from `count` networks, drawn in groups that fit in memory."""
    groups = progress(networks_at_once(model, count, s), "passes")
    return torch.cat([forward(draw(model, group, s), texts, s).softmax(-1) for group in groups])


def predict(model: Model, texts: Texts, s: Settings) -> Tensor:
    """Probabilities [N, C] with nothing dropped or sampled; the mean over an ensemble's members."""
    return passes(model, texts, model.networks, exact(s, "softmax")).mean(0).cpu()


def exact(s: Settings, posterior: str) -> Settings:
    """For training and testing: float32 on the `torch` back end, whatever runs the Monte Carlo passes."""
    return replace(s, backend="torch", precision="float32", posterior=posterior)


# ==== 4. Acquisition (§3.5) =================================================================================


def shannon(probs: Tensor) -> Tensor:
    return torch.special.entr(probs).sum(-1)  # in nats, with 0 log 0 = 0


def uniform(probs_TNC: Tensor) -> Tensor:  # §4.3.1
    return torch.rand(probs_TNC.shape[1]).to(probs_TNC)


def least_confidence(probs_TNC: Tensor) -> Tensor:  # eq. 3.57
    return 1 - probs_TNC.mean(0).amax(-1)


def variation_ratio(probs_TNC: Tensor) -> Tensor:  # §3.5; in §3.6.2 it is called "least confident"
    votes_NC = F.one_hot(probs_TNC.argmax(-1), probs_TNC.shape[-1]).sum(0)
    return 1 - votes_NC.amax(-1).to(probs_TNC) / len(probs_TNC)


def entropy(probs_TNC: Tensor) -> Tensor:  # eq. 3.60
    return shannon(probs_TNC.mean(0))


def bald(probs_TNC: Tensor) -> Tensor:  # eq. 3.61; only rounding can make it negative
    return (entropy(probs_TNC) - shannon(probs_TNC).mean(0)).clamp(min=0)


def mean_std(probs_TNC: Tensor) -> Tensor:  # van Niekerk 2021
    return probs_TNC.std(0, correction=0).mean(-1)


class Acquisition(NamedTuple):
    score: Callable[..., Tensor]
    least_passes: int  # 2 for a measure of disagreement; 0 if the model is not consulted
    ranks: bool = True  # each text has its own fixed score, so texts can be raced and shortlisted
    joint: bool = False  # it scores a batch as a whole, so it is told Q


ACQUISITIONS: dict[str, Acquisition] = {  # section 7 adds three
    "random": Acquisition(uniform, 0, ranks=False),
    "least-confidence": Acquisition(least_confidence, 1),
    "variation-ratio": Acquisition(variation_ratio, 2),
    "entropy": Acquisition(entropy, 1),
    "bald": Acquisition(bald, 2),
    "mean-std": Acquisition(mean_std, 2),
}


def acquire(name: str, probs: Any, *, query: int = 10) -> Tensor:
    """Score N texts from their class probabilities in T passes, `probs[T, N, C]`. Higher is queried first.

    Takes tensors, arrays or nested lists, and returns float64 `scores[N]`; entropies are in nats.
    `query`, the number of texts that will be taken, matters only to batchbald.
    """
    require(name in ACQUISITIONS, f"acquisition {name!r} is unknown: choose from {', '.join(ACQUISITIONS)}")
    probs_TNC = as_float64(probs)
    shape, (score, least, _, joint) = list(probs_TNC.shape), ACQUISITIONS[name]
    require(len(shape) == 3 and shape[2] > 1, f"probs is {shape}: give [passes, texts, 2 or more classes]")
    require(shape[0] >= least, f"{name} cannot be scored from {shape[0]} pass(es): give {least} or more")
    valid = (probs_TNC >= 0).all() and ((probs_TNC.sum(-1) - 1).abs() < 0.02).all()
    require(valid, "probs must be non-negative and sum to 1 over the classes: apply softmax to logits")
    return score(probs_TNC, query) if joint else score(probs_TNC)


def best(scores_N: Tensor, count: int) -> Tensor:
    """Positions of the highest scores. Ties keep the order of the pool sample, which is random."""
    return scores_N.cpu().argsort(descending=True, stable=True)[:count]


# ==== 5. Training (§3.6.1) ==================================================================================


def minibatches(lengths_N: Tensor, s: Settings) -> Iterator[Tensor]:
    """Epoch after epoch of row numbers. Sorting is by noisy lengths, so that batches differ each epoch."""
    while True:
        noise_N = torch.rand(len(lengths_N))
        batches = ((lengths_N + 1) * (2 + noise_N) if s.sort_batches else noise_N).argsort().split(s.batch)
        yield from (batches[index] for index in torch.randperm(len(batches)))


class Diverged(UserError):
    """The loss stopped being a number."""


def penalty(model: Model, labels: int, s: Settings) -> Tensor:
    """The KL term of the ELBO for each label: to a standard normal under `bbb` (eq. 3.23), else L2."""
    squares = torch.stack([model.layers[name].square().sum() for name in matrices(model)]).sum()
    if s.posterior != "bbb":
        return s.l2 / 2 * squares
    log_std = torch.cat([model.layers[name + "_log_std"].flatten() for name in matrices(model)])
    return (squares + ((2 * log_std).exp() - 1 - 2 * log_std).sum()) / 2 / labels


def fit(model: Model, texts: Texts, labels_N: Tensor, s: Settings, share: float = 1, only: str = "") -> Model:
    """Train a copy of one network, or of its layer `only`, by eq. 3.56: one draw for each minibatch."""
    s, labels_N = exact(s, "bbb" if s.posterior == "bbb" else "dropout"), labels_N.to(s.device)
    steps = math.ceil(share * (s.epochs * math.ceil(len(texts) / s.batch) or s.steps))
    used_U, texts = texts.compact()  # other rows of the table get no gradient, so they are left out
    net = Model(model.table_VD[used_U], model.layers).each(Tensor.clone)
    weights = ({"table": net.table_VD} if s.tune_vectors else {}) | net.layers
    trained = [weight.requires_grad_() for name, weight in weights.items() if name.startswith(only)]
    adam = torch.optim.Adam(trained, s.lr, fused=True)
    for step, rows in zip(progress(range(steps), "train"), minibatches(texts.lengths_N, s), strict=False):
        logits_NC = forward(draw(net, 1, s), texts[rows], s)[0]
        loss = F.cross_entropy(logits_NC, labels_N[rows], label_smoothing=s.smoothing)
        adam.zero_grad()
        (loss + penalty(net, len(texts), s)).backward()
        if not torch.nn.utils.clip_grad_norm_(trained, s.clip).isfinite():
            raise Diverged(f"training diverged at --lr {s.lr:g}: lower it")
        adam.param_groups[0]["lr"] = s.lr * (min(1, 2 * (1 - step / steps)) if s.anneal else 1)
        adam.step()
    table_VD = model.table_VD.index_copy(0, used_U, net.table_VD) if s.tune_vectors else model.table_VD
    return Model(table_VD.detach(), net.layers).each(Tensor.detach)


# ==== 6. Loop (§3.6, §4.3.6) ================================================================================

Labels = dict[int, str | None]  # the oracle's class for a row id, in the order of asking; None if it passed
Oracle = Callable[[list[int]], Mapping[int, str | None]]


class Task(NamedTuple):
    """All that the loop knows. It holds no label: those come from the oracle alone."""

    texts: Texts
    pool: list[int]  # the rows that may be queried
    classes: list[str]  # those known beforehand; the oracle may name more
    table_VD: Tensor
    lexicon: Lexicon  # section 8


class Round(NamedTuple):
    number: int
    model: Model
    classes: list[str]
    labels: Labels  # every answer so far
    queried: list[int]  # the rows labelled for this round
    guesses: Labels  # CEAL's pseudo-labels, which this round's training alone has seen
    seconds: dict[str, float]


@contextmanager
def stream(*key: object) -> Iterator[None]:
    """Inside, all randomness follows from (seed, round, purpose). That pairs runs, and resumes them."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(int(digest(key)[:15], 16))
        yield


def shuffled(rows: list[int], *key: object) -> list[int]:
    with stream(*key):
        return torch.tensor(rows)[torch.randperm(len(rows))].tolist()


def start_set(pool: list[int], truth: Sequence[str], s: Settings) -> list[int]:
    """Random rows of the pool, with one of each class moved to the front."""
    rows = shuffled(pool, s.seed, 0, "start")
    firsts = set({truth[row]: row for row in reversed(rows)}.values())
    return sorted(rows, key=lambda row: row not in firsts)[: s.init]


def ceal_threshold(t: int, s: Settings) -> float:
    """Eq. 3.62, which takes dr * t from the threshold in each round t, unrolled."""
    return s.ceal_delta - s.ceal_decay * t * (t + 1) / 2


def pseudo_labels(rows: list[int], probs_TNC: Tensor, last: Round, s: Settings) -> Labels:
    """CEAL (§3.5.1): the predicted class of each row whose uncertainty, in bits, is under the threshold."""
    bits_N, class_N = acquire(s.ceal_score, probs_TNC) / math.log(2), probs_TNC.mean(0).argmax(-1)
    sure_N = bits_N < ceal_threshold(last.number, s)
    return {row: last.classes[c] for row, c, sure in zip(rows, class_N, sure_N, strict=True) if sure}


def choose(task: Task, last: Round, s: Settings) -> tuple[list[int], Labels]:
    """Score a sample of the unlabelled pool. Returns its best Q rows, and CEAL's guesses for others."""
    free = [row for row in task.pool if row not in last.labels]
    rows = shuffled(free, s.seed, last.number, "sample")[: s.pool_sample]
    if s.acq == "random" and s.loop != "ceal":  # no passes are needed
        return rows[: s.query], {}
    texts, wanted = task.texts[rows], shortlist(len(rows), last.labels, s)  # Q, unless section 7 is on
    with stream(s.seed, last.number, "score"):
        if s.races:
            ahead = race(lambda at, count: passes(last.model, texts[at], count, s), len(rows), wanted, s)
        else:
            probs_TNC = passes(last.model, texts, s.sets, s).cpu()
            ahead = best(acquire(s.acq, probs_TNC, query=s.query), wanted)
    chosen = cover(task, [rows[at] for at in ahead], s.query)  # all of them, if they are Q
    guesses = pseudo_labels(rows, probs_TNC, last, s) if s.loop == "ceal" else {}
    return chosen, {row: guess for row, guess in guesses.items() if row not in chosen}


def train(task: Task, taught: Labels, classes: list[str], last: Round | None, s: Settings) -> Model:
    """A round's model: from fresh weights, or going on from the last round's (App. B.2, §6.1.5)."""
    known = {row: classes.index(label) for row, label in taught.items() if label is not None}
    texts, labels_N = task.texts[list(known)], torch.tensor(list(known.values()))
    number, nets = last.number + 1 if last else 0, []
    keep = s.loop == "continuous" or (s.loop == "head" and number % s.refresh != 0)
    for m in range(s.members if s.posterior == "ensemble" else 1):
        with stream(s.seed, number, "train", m):
            if last and keep and classes == last.classes:  # a new class needs a new head
                kept = last.model.each(itemgetter(slice(m, m + 1)))
                nets.append(fit(kept, texts, labels_N, s, s.later_share, "head" if s.loop == "head" else ""))
            else:
                nets.append(fit(new_model(task.table_VD, len(classes), s), texts, labels_N, s))
    layers = {name: torch.cat([net.layers[name] for net in nets]) for name in nets[0].layers}
    model = Model(nets[0].table_VD, layers)
    return with_linear(model, task, texts, labels_N, s) if s.linear else model


def rounds(
    task: Task, start: list[int], oracle: Oracle, s: Settings, last: Round | None = None
) -> Iterator[Round]:
    """Choose, ask, train; from `last`, if given, until the rounds, the pool or the answers run out."""
    while last is None or (last.number < s.rounds and len(last.labels) < len(task.pool)):
        began = time.perf_counter()
        queried, guesses = choose(task, last, s) if last else (start, {})
        seconds = {"score": time.perf_counter() - began}
        answers = dict(oracle(queried))
        began, labels = time.perf_counter(), last.labels | answers if last else answers
        if not answers or not any(labels.values()):
            return
        classes = sorted({*task.classes, *filter(None, (guesses | labels).values())})
        model = train(task, guesses | labels, classes, last, s)
        seconds["train"] = time.perf_counter() - began
        last = Round(last.number + 1 if last else 0, model, classes, labels, queried, guesses, seconds)
        yield last


# ==== 7. Beyond the thesis: what `fast` adds ================================================================

# ---- Selection


def shortlist(scored: int, labels: Labels, s: Settings) -> int:
    """How many of the best-scored texts go on to `cover`."""
    if not s.shortlists:
        return s.query
    if sum(map(bool, labels.values())) < s.warm_up:  # scores from so few are worse than none
        return max(s.query, min(scored, 2000))  # `cover` needs memory for every pair
    return max(s.query, min(s.query * s.shortlist, scored // 4))  # past a quarter, scores would hardly count


def race(sample: Callable[[Tensor, int], Tensor], size: int, wanted: int, s: Settings) -> Tensor:
    """Positions of the `wanted` best of `size` texts. The passes double while the field shrinks.

    `sample(positions, count)` gives those texts' probabilities in `count` further passes.
    """
    alive_N, done = torch.arange(size), min(6, s.sets)
    probs_TNC = sample(alive_N, done).cpu()
    while done < s.sets:
        # The noisier the scores, and the more texts that noise can lift past the best, the more stay in.
        reserve = math.ceil(max(4 * s.query, size / 40) * (s.sets / done - 1))
        ahead = best(acquire(s.acq, probs_TNC), wanted + reserve)
        alive_N, more = alive_N[ahead], min(done, s.sets - done)
        probs_TNC = torch.cat([probs_TNC[:, ahead], sample(alive_N, more).cpu()])
        done += more
    return alive_N[best(acquire(s.acq, probs_TNC), wanted)]


def cover(task: Task, rows: list[int], count: int) -> list[int]:
    """Greedy facility location: `count` of the rows, such that every row has a similar one among them.

    The most uncertain texts are often alike, or odd. This takes one for each group, and large groups first.
    """
    if len(rows) <= count:
        return rows
    summed_ND = tfidf(task.texts[rows], task.lexicon.idf_V) @ task.table_VD.cpu()
    summed_ND = F.normalize(summed_ND - summed_ND.mean(0))
    similar_NN, nearest_N, picks = summed_ND @ summed_ND.T, torch.zeros(len(rows)), list[int]()
    for _ in range(count):
        gain_N = (similar_NN - nearest_N).relu().sum(1)
        gain_N[picks] = -1
        picks.append(int(gain_N.argmax()))
        nearest_N = nearest_N.maximum(similar_NN[picks[-1]])
    return [rows[pick] for pick in picks]


# ---- Pool vectors and the linear path


def word_counts(texts: Texts, words: int) -> Tensor:
    """How often each of the first `words` words occurs in each text: sparse [N, V], on the host."""
    used_U, texts = texts.compact()
    rows, ids = torch.repeat_interleave(texts.lengths_N), used_U[texts.words[:-1]].cpu()
    cells, counts = (rows * words + ids)[ids < words].unique(return_counts=True)
    return sparse(cells // words, cells % words, counts.float(), len(texts), words)


def sparse(rows: Tensor, columns: Tensor, values: Tensor, *size: int) -> Tensor:
    with torch.sparse.check_sparse_tensor_invariants(False):
        return torch.sparse_coo_tensor(torch.stack([rows, columns]), values, size, is_coalesced=True)


def tfidf(texts: Texts, idf_V: Tensor) -> Tensor:
    """Sparse rows of (1 + log count) * idf, each of length 1."""
    counts_NV = word_counts(texts, len(idf_V))
    rows, words = counts_NV.indices()
    values = (1 + counts_NV.values().log()) * idf_V[words]
    norms_N = torch.zeros(len(texts)).index_add(0, rows, values.square()).sqrt().clamp(min=1e-9)
    return sparse(rows, words, values / norms_N[rows], *counts_NV.shape)


def pool_vectors(pool: Texts, idf_V: Tensor, dims: int) -> Tensor:
    """Word vectors without labels: a truncated SVD of the pool's TF-IDF matrix, each word of length 8."""
    with stream("pool vectors"):
        _, _, topics_VD = torch.svd_lowrank(tfidf(pool, idf_V), min(dims, len(pool), len(idf_V)), niter=4)
    return 8 * F.normalize(topics_VD * (idf_V > 0)[:, None])


class Linear(NamedTuple):
    """The linear path: logistic regression on a text's TF-IDF vector. It is the same in every pass."""

    idf_V: Tensor
    weight_VC: Tensor
    bias_C: Tensor

    def join(self, logits_TNC: Tensor, texts: Texts) -> Tensor:
        return (logits_TNC + (tfidf(texts, self.idf_V) @ self.weight_VC + self.bias_C).to(logits_TNC)) / 2


def with_linear(model: Model, task: Task, texts: Texts, labels_N: Tensor, s: Settings) -> Model:
    """Fit the linear path with its own loss, and scale its logits to the spread of the LSTM's on the pool.

    It sees a text's TF-IDF vector and the sum of its word vectors under those weights. Both are linear in the
    TF-IDF vector, so they fold into one weight for each word and class.
    """
    idf_V, classes, probe = task.lexicon.idf_V, model.layers["head"].shape[1], task.texts[task.pool[:500]]
    probe_NV, table_VD = tfidf(probe, idf_V), task.table_VD.cpu()
    table_VD = table_VD / (probe_NV @ table_VD).var(0, correction=0).sum().sqrt().clamp(min=1e-3)
    tfidf_NV = tfidf(texts, idf_V)
    used_U, columns = tfidf_NV.indices()[1].unique(return_inverse=True)
    tfidf_NU = sparse(tfidf_NV.indices()[0], columns, tfidf_NV.values(), len(texts), len(used_U))
    summed_ND = tfidf_NV @ table_VD
    weights = [torch.zeros(size, classes, requires_grad=True) for size in (len(used_U), table_VD.shape[1], 1)]
    lbfgs = torch.optim.LBFGS(weights, max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        lbfgs.zero_grad()
        logits_NC = torch.sparse.mm(tfidf_NU, weights[0]) + summed_ND @ weights[1] + weights[2]
        value = F.cross_entropy(logits_NC, labels_N) + 0.15 * torch.cat(weights).square().sum() / len(texts)
        value.backward()
        return value

    lbfgs.step(loss)
    word_UC, vector_DC, bias_1C = (weight.detach() for weight in weights)
    weight_VC = (table_VD @ vector_DC).index_add(0, used_U, word_UC)
    s = exact(s, "softmax")
    lstm_TNC, linear_NC = forward(draw(model, model.networks, s), probe, s), probe_NV @ weight_VC + bias_1C
    scale = math.sqrt(float(lstm_TNC.var(-1).mean()) / max(float(linear_NC.var(-1).mean()), 1e-6))
    return model._replace(linear=Linear(idf_V, scale * weight_VC, scale * bias_1C[0]))


# ---- Acquisitions from other papers


def margin(probs_TNC: Tensor) -> Tensor:  # Scheffer et al. 2001
    first_N, second_N = probs_TNC.mean(0).topk(2).values.T
    return 1 - (first_N - second_N)


def power_bald(probs_TNC: Tensor) -> Tensor:  # Kirsch et al. 2023: samples in proportion to BALD
    gumbel_N = -uniform(probs_TNC).clamp(min=1e-12).log().neg().log()
    return bald(probs_TNC).clamp(min=1e-30).log() + gumbel_N


def batchbald(probs_TNC: Tensor, query: int, samples: int = 2048) -> Tensor:
    """Kirsch et al. 2019. Picks greedily; a score is the information that a text adds to the earlier picks.

    Each of S labellings of the picks has a probability and a belief over the passes. S is exact up to
    `samples`; beyond that, labellings are resampled by their probability.
    """
    count, size, classes = probs_TNC.shape
    weight_S, belief_ST = probs_TNC.new_ones(1), probs_TNC.new_full((1, count), 1 / count)
    noise_N, scores_N = shannon(probs_TNC).mean(0), probs_TNC.new_zeros(size)
    free_N, ceiling = torch.ones_like(noise_N, dtype=torch.bool), math.inf
    for _ in range(min(query, size)):
        parts = probs_TNC.split(max(1, 2**21 // (len(weight_S) * classes)), 1)
        entropy_N = torch.cat([weight_S @ shannon(torch.tensordot(belief_ST, part, 1)) for part in parts])
        gain_N = (entropy_N - noise_N).where(free_N, -math.inf)
        pick = int(gain_N.argmax())
        scores_N = gain_N.clamp(0, None).clamp(None, ceiling).where(free_N, scores_N)
        free_N[pick], ceiling = False, float(scores_N[pick]) - 1e-12  # sampling must not reorder the picks
        joint_ST = ((weight_S[:, None] * belief_ST)[:, None] * probs_TNC[:, pick].T).flatten(0, 1)
        weight_S, belief_ST = joint_ST.sum(1), F.normalize(joint_ST, 1, eps=1e-300)
        if len(weight_S) > samples:
            belief_ST = belief_ST[weight_S.multinomial(samples, replacement=True)]
            weight_S = weight_S.new_full((samples,), 1 / samples)
    return scores_N.clamp(None, ceiling).where(free_N, scores_N)


ACQUISITIONS |= {
    "margin": Acquisition(margin, 1),
    "power-bald": Acquisition(power_bald, 2, ranks=False),
    "batchbald": Acquisition(batchbald, 2, ranks=False, joint=True),
}


# ==== 8. Data and vectors (§4.1) ============================================================================

Examples = list[tuple[str, str]]  # (text, class)
LETTER = r"[^\s!-/:-@\[-`{-~¡«»¿\u060c\u061f\u0964\u2010-\u205e\u3001\u3002]"  # \w would lose vowel marks
WORD = re.compile(rf"{LETTER}+(?=n't)|n't|'(?:s|re|ve|ll|d|m)\b|{LETTER}+|\S")  # GloVe has "do" "n't"
HTML_TAG = re.compile(r"</?[a-z][^<>]*>")
MAX_TEXTS, MAX_CHARACTERS, MAX_CLASSES = 1_000_000, 1_000_000, 200
MAX_SPARE = 400_000  # words that a classifier takes from the top of a GloVe file, beyond the corpus's own


@dataclass(frozen=True)
class Texts:
    """Texts as word ids. `words` is on the device; `starts` and `lengths` stay on the host."""

    words: Tensor
    starts_N: Tensor
    lengths_N: Tensor

    @staticmethod
    def of(words: Tensor, lengths_N: Tensor) -> Texts:
        return Texts(words, lengths_N.cumsum(0) - lengths_N, lengths_N)

    def __len__(self) -> int:
        return len(self.lengths_N)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> Texts:
        return Texts(self.words, self.starts_N[rows], self.lengths_N[rows])

    def padded(self) -> tuple[Tensor, Tensor]:
        """Word ids, and which of them are real and not padding; both [L, N]."""
        steps_L1 = torch.arange(max(1, int(self.lengths_N.max())))[:, None]
        real_LN = steps_L1 < self.lengths_N
        return self.words[(self.starts_N + steps_L1) * real_LN], real_LN.to(self.words.device)

    def compact(self) -> tuple[Tensor, Texts]:
        """The words that these texts use, and the texts with those words numbered from 0."""
        shifts = (self.starts_N - self.lengths_N.cumsum(0) + self.lengths_N).repeat_interleave(self.lengths_N)
        at = F.pad(shifts + torch.arange(len(shifts)), (0, 1))  # one word more, for padding to point at
        used_U, words = self.words[at].unique(return_inverse=True)
        return used_U, Texts.of(words, self.lengths_N)


class Corpus(NamedTuple):
    """A parsed data set. A row id is a position in `labels`."""

    words: Tensor
    lengths_N: Tensor
    vocabulary: list[str]
    labels: list[str]
    splits: dict[str, list[int]]  # the rows of "pool", "validation" and "test"

    def texts(self, device: str = "cpu") -> Texts:
        return Texts.of(self.words.to(device).long(), self.lengths_N)

    def oracle(self, rows: list[int]) -> Labels:
        return {row: self.labels[row] for row in rows}


def tokenise(text: str) -> list[str]:
    return WORD.findall(HTML_TAG.sub(" ", unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")))


def split_rows(size: int, held_out: int) -> dict[str, list[int]]:
    """Table 4.1: the publisher's test set or else a tenth, then a tenth of the rest for validation."""
    rng = np.random.RandomState(0)  # numpy keeps this generator's output the same in every release
    rows = rng.permutation(size - held_out).tolist() + (size - held_out + rng.permutation(held_out)).tolist()
    train = size - (held_out or size // 10)
    return {"pool": rows[train // 10 : train], "validation": rows[: train // 10], "test": rows[train:]}


def parse(examples: Examples, max_words: int, held_out: int = 0) -> Corpus:
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    texts = [[ids[word] for word in tokenise(text)[:max_words]] for text, _ in progress(examples, "parse")]
    require(ids, "the texts hold no words: check --text-column")
    words = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(texts), np.int32))
    labels, splits = [sys.intern(label) for _, label in examples], split_rows(len(examples), held_out)
    return Corpus(words, torch.tensor(list(map(len, texts))), list(ids), labels, splits)


def load_corpus(s: Settings) -> Corpus:
    if s.dataset == "demo":
        return parse(demo_examples(), s.max_words)
    if sources := CORPORA.get(s.dataset):

        def read(*paths: Path) -> Corpus:
            examples = list(itertools.chain(*map(Source.examples, sources, paths)))
            return parse(examples, s.max_words, HELD_OUT.get(s.dataset, 0))

        return Corpus(*cached(lambda: [fetch(source, s) for source in sources], read, s.max_words))
    missing = f"--dataset {s.dataset} is neither demo, {', '.join(CORPORA)} nor a file: check the name"
    require(Path(s.dataset).expanduser().is_file(), missing)
    table = Table(s.dataset, s.text_column, s.label_column, s.encoding)
    table.column(s.label_column)
    examples = [(text, label) for text, label in table.labels().items() if label]
    enough = len(examples) >= 20 and len({label for _, label in examples}) > 1
    require(enough, f"{s.dataset} needs 20 labelled texts in 2 classes or more: label.py can label it")
    return parse(examples, s.max_words)


# ---- The built-in corpora


def demo_examples() -> Examples:
    """Synthetic texts on 60 topics, each of one class. Random sampling keeps meeting the few common ones."""
    rng, odds = np.random.RandomState(0), np.arange(1, 61) ** -1.1
    examples = []
    for topic in rng.choice(len(odds), 4000, p=odds / odds.sum()):
        words = [f"topic{topic}word{n}" for n in rng.randint(6, size=4)]
        words += [f"filler{n}" for n in rng.randint(40, size=rng.randint(1, 5))]
        examples.append((" ".join(rng.permutation(words)), "abc"[topic % 3]))
    return examples


def tar_members(path: Path, pattern: str) -> list[tuple[re.Match[str], bytes]]:
    """The files whose names match, sorted by name. Nothing is unpacked to disk."""
    found = []
    with tarfile.open(path, "r:gz") as tar:
        for member in tar:
            if (name := re.search(pattern, member.name)) and (file := tar.extractfile(member)):
                found.append((name, file.read()))
    return sorted(found, key=lambda pair: pair[0].string)


def read_imdb(path: Path) -> Examples:
    members = tar_members(path, r"aclImdb/(train|test)/(pos|neg)/\d[^/]*\.txt$")
    return [(text.decode(), name[2]) for name, text in sorted(members, key=lambda pair: pair[0][1] == "test")]


def read_subj(path: Path) -> Examples:
    kinds = {"plot": "objective", "quote": "subjective"}
    members = tar_members(path, r"\b(plot|quote)\.tok\.gt9\.5000$")
    return [(line.decode("latin-1"), kinds[name[1]]) for name, text in members for line in text.splitlines()]


def read_trec(path: Path) -> Examples:
    lines = re.findall(r"^([A-Z]+):\S+ (.+)$", path.read_text("latin-1"), re.MULTILINE)
    return [(question, coarse) for coarse, question in lines]


class Source(NamedTuple):
    url: str
    sha256: str | None  # without one, a download is checked by reading it
    read: Callable[[Path], Examples] = lambda path: []
    size: int = 0  # the examples that it holds

    def examples(self, path: Path) -> Examples:
        with reading(path, f"delete it, or replace it with {self.url}"):
            examples = self.read(path)
            require(len(examples) == self.size, f"it holds {len(examples):,} examples, not {self.size:,}")
        return examples


TREC_URL = "https://cogcomp.seas.upenn.edu/Data/QA/QC/"
GLOVE = Source(
    "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip",
    "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
)
CORPORA = {
    "imdb": [Source("https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
                    "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe", read_imdb, 50000)],
    "subj": [Source("https://www.cs.cornell.edu/people/pabo/movie-review-data/rotten_imdb.tar.gz",
                    None, read_subj, 10000)],
    "trec": [Source(TREC_URL + "train_5500.label",
                    "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3", read_trec, 5452),
             Source(TREC_URL + "TREC_10.label",
                    "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e", read_trec, 500)],
}  # fmt: skip
HELD_OUT = {"imdb": 25000, "trec": 500}  # the publisher's test set: that many last examples


# ---- A person's own file


def class_name(label: object) -> str:
    """One spelling for a class: `Pos` and `pos ` give `pos`, `1.0` gives `1`, and a blank gives ``."""
    label = label.tolist() if isinstance(label, Tensor) else label
    blank = label is None or (isinstance(label, float | np.floating) and math.isnan(label))  # as in pandas
    name = tidy(unicodedata.normalize("NFKC", "" if blank else str(label))).lower()
    return re.sub(r"^(-?)0*(\d+)([.,]00?)?$", r"\1\2", name)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


class Record(NamedTuple):
    line: int
    cells: list[str]  # as they are in the file, one for each column
    text: str  # with single spaces; it identifies the text
    label: str  # by class_name; "" if the row has none


class Table:
    """A person's file of texts: CSV, TSV, JSON Lines, or one text a line. Iterating streams its Records."""

    def __init__(
        self,
        path: str | Path,
        text_column: str = "text",
        label_column: str = "label",
        encoding: str = "utf-8",
    ) -> None:
        self.path, self.encoding, self.separator, self.header_line = Path(path).expanduser(), encoding, "", 0
        self.format = self.path.suffix.lower().replace(".ndjson", ".jsonl")
        require(self.path.is_file(), f"{path} is not a file: check the path")
        known = self.format in (".csv", ".tsv", ".jsonl", ".txt", "")
        require(known, f"{path} is not a .csv, .tsv, .jsonl or .txt file: save it as one of those")
        if self.format == ".jsonl":
            self.columns = list({key: None for _, record in self._objects() for key in record})
        else:
            self.columns = self._header(text_column)
        self.text_at = self.column(text_column)
        self.label_at = self.column(label_column, needed=label_column != "label")

    def column(self, name: str, needed: bool = True) -> int | None:
        """The position of a column, whatever its letter case."""
        found = [at for at, column in enumerate(self.columns) if class_name(column) == class_name(name)]
        require(len(found) < 2, f"{self.path} has {len(found)} columns named {name!r}: rename all but one")
        fix = f"give --text-column and --label-column from {str(self.columns)[:400]}"
        require(found or not needed, f"{self.path} has no column {name!r}: {fix}")
        return found[0] if found else None

    def _lines(self) -> Iterator[str]:
        fix = "give its encoding with --encoding, such as cp1252 or utf-16"
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
                    require("\0" not in line, f"{self.path}, line {number} has a NUL: remove it, or {fix}")
                    limit = f"exceeds {MAX_CHARACTERS:,} characters: shorten it"
                    require(len(line) <= MAX_CHARACTERS, f"{self.path}, line {number} {limit}")
                    yield line.lstrip("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise UserError(f"{self.path} cannot be read as {self.encoding}: {fix}") from error

    def _header(self, text_column: str) -> list[str]:
        """The first line that names the text column, which also shows the separator."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        plain, widest = self.format in (".txt", ""), list[str]()
        separators = "\t" if plain else ",;\t|"  # a spreadsheet saves tab-separated columns as .txt
        for number, line in enumerate(itertools.islice(self._lines(), 30), 1):
            for separator in separators + "\x1f" * (not plain):  # the last leaves a lone column whole
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                widest = max(widest, list(filter(None, cells)), key=len)
                split = len(cells) > 1 or separator == "\x1f"
                if split and class_name(text_column) in map(class_name, cells):
                    self.separator, self.header_line = separator, number
                    return cells
        return [text_column] if plain else widest

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(self._lines(), 1):
            record: object = None if line.strip() else {}
            with suppress(ValueError, RecursionError):
                record = json.loads(line, parse_constant=lambda nan: None)
            if not isinstance(record, dict):
                raise UserError(f"{self.path}, line {number} is not a JSON object: mend it")
            yield number, record

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        if self.format == ".jsonl":
            for number, record in self._objects():
                values = ("" if record.get(key) is None else record[key] for key in self.columns)
                cells = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
                yield number, [cell.encode(errors="replace").decode() for cell in cells]  # half an emoji
        elif not self.separator:
            yield from ((number, [line.rstrip("\r\n")]) for number, line in enumerate(self._lines(), 1))
        else:
            body, number = itertools.islice(self._lines(), self.header_line, None), self.header_line + 1
            reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if self.separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                        raise csv.Error("a quote seems to swallow the next rows")  # many a TSV is unquoted
                    yield number, cells
                    number = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise UserError(
                    f"{self.path}, line {number}: {error}: quote the text, doubling its own quotes"
                ) from error

    def __iter__(self) -> Iterator[Record]:
        width = len(self.columns)
        for number, cells in self._rows():
            extra = "".join(cells[width:]).strip()
            require(not extra, f"{self.path}, line {number} has more than {width} cells: quote its text")
            cells = (cells + [""] * width)[:width]
            if "".join(cells).strip() and not (self.separator and cells == self.columns):
                label = "" if self.label_at is None else class_name(cells[self.label_at])
                yield Record(number, cells, tidy(cells[self.text_at or 0]), label)

    def labels(self) -> dict[str, str]:
        """Each distinct text with its class: "" if it has none, or if its copies disagree."""
        given: dict[str, set[str]] = defaultdict(set)
        classes = {""}
        for line, _, text, label in self:
            classes.add(label)
            too_many = f"{self.path} passes {MAX_CLASSES} classes on line {line}"
            require(len(classes) <= MAX_CLASSES + 1, f"{too_many}: is --label-column an id? Name another")
            if text:
                given[text].update(filter(None, [label]))
            require(len(given) <= MAX_TEXTS, f"{self.path} has more than {MAX_TEXTS:,} texts: use a sample")
        require(given, f"{self.path} has no texts: check --text-column")
        ids = len(classes) > len(given) >= 20
        require(not ids, f"no two texts in {self.path} share a class: is --label-column an id? Name another")
        if torn := sum(len(names) > 1 for names in given.values()):
            print(f"{torn:,} texts count as unlabelled: their copies disagree.", file=sys.stderr)
        for name in sorted(classes):
            if name != (bare := name.rstrip(".,;:!?")) and bare and bare in classes:
                print(f"{bare!r} and {name!r} count as two classes: if one, mend the file.", file=sys.stderr)
        return {text: min(names) if len(names) == 1 else "" for text, names in given.items()}


# ---- Word vectors


class Glove(NamedTuple):
    words: list[str]
    table_VD: Tensor


class Lexicon(NamedTuple):
    """The corpus's words, then spare ones that only GloVe has, which later texts may use."""

    words: list[str]
    idf_V: Tensor
    spare_VD: Tensor  # float16, to keep run folders small


def read_glove(path: Path) -> Glove:
    """A GloVe text file, or the 100d member of the publisher's zip."""
    words, rows, width = [], [], 0
    with reading(path, f"give --vectors a GloVe text file, or replace it with {GLOVE.url}"):
        source = zipfile.Path(path, "glove.6B.100d.txt") if path.suffix == ".zip" else path
        with source.open(encoding="utf-8-sig", newline="\n") as file:
            for number, line in enumerate(progress(map(str.rstrip, file), "GloVe"), 1):
                if line:
                    width = width or line.count(" ")
                    word, *values = line.rsplit(" ", width)  # a word may hold spaces
                    require(len(values) == width > 1, f"line {number} is not a word and its whole vector")
                    words.append(word)
                    rows.append(np.array(values, np.float32))
        require(rows and np.isfinite(table_VD := np.stack(rows)).all(), "no vectors, or some not finite")
    return Glove(words, torch.from_numpy(table_VD))


def load_glove(s: Settings) -> Glove:
    if s.vectors == "none":
        return Glove([], torch.zeros(0, 0))
    path = Path(s.vectors).expanduser()
    require(s.vectors == "glove" or path.is_file(), f"--vectors {path} is not a file: give a GloVe text file")
    return Glove(*cached(lambda: [fetch(GLOVE, s) if s.vectors == "glove" else path], read_glove))


def make_task(corpus: Corpus, glove: Glove, s: Settings) -> Task:
    """Build the word vectors. Whatever is fitted here is fitted on the pool alone."""
    pool, size = corpus.texts()[corpus.splits["pool"]], len(corpus.vocabulary)
    texts_V = word_counts(pool, size).indices()[1].bincount(minlength=size)
    idf_V = (((1 + len(pool)) / (1 + texts_V)).log() + 1) * (texts_V > 1)
    words = list(dict.fromkeys(corpus.vocabulary + glove.words[:MAX_SPARE]))
    rows = {word: row for row, word in enumerate(glove.words)}
    rows_V = torch.tensor([rows.get(word, -1) for word in words])
    glove_VD, seen_U = glove.table_VD, rows_V[:size][(rows_V[:size] >= 0) & (texts_V > 0)]
    require(len(seen_U) or s.pool_dims, f"{s.vectors} has none of the texts' words: add --pool-dims 64")
    if not s.tune_vectors and len(seen_U) > 1:
        glove_VD = (glove_VD - glove_VD[seen_U].mean(0)) / glove_VD[seen_U].std(0).clamp(min=1e-3)
    glove_VD = F.pad(glove_VD, (0, 0, 0, 1))  # row -1 is zero, for the words that GloVe lacks
    parts = [glove_VD[rows_V[:size]], *([pool_vectors(pool, idf_V, s.pool_dims)] if s.pool_dims else [])]
    table_VD, classes = torch.cat(parts, 1).to(s.device), sorted(set(corpus.labels) - {""})
    require(table_VD.any(), "no word has a vector, as none is in two texts: give more texts, or --vectors")
    lexicon = Lexicon(words, idf_V, glove_VD[rows_V[size:]].half())
    return Task(corpus.texts(s.device), corpus.splits["pool"], classes, table_VD, lexicon)


# ---- Disk and downloads


def digest(*parts: object) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part.numpy().tobytes() if isinstance(part, Tensor) else ascii(part).encode())
    return checksum.hexdigest()


@contextmanager
def reading(path: Path, fix: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one line."""
    try:
        yield
    except Exception as error:
        reason = str(error).partition("\n")[0][:200] or "it ends early"
        raise UserError(f"cannot read {path} ({reason}): {fix}") from error


@contextmanager
def replacing(path: Path) -> Iterator[io.BufferedWriter]:
    """Write a file whole or not at all: it takes its name only once it is on disk."""
    part = path.with_name(path.name + ".part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with part.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path} ({error.strerror}): make room or use another folder") from error
    finally:
        with suppress(OSError):
            part.unlink()


def serialised(content: object) -> io.BytesIO:
    torch.save(content, buffer := io.BytesIO())
    buffer.seek(0)
    return buffer


def save(path: Path, content: object) -> None:
    with replacing(path) as file:  # given the file, torch would hide a full disk behind a RuntimeError
        file.write(serialised(content).getbuffer())


def download(url: str, fix: str) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            with tqdm(desc=Path(url).name, total=response.length, unit="B", unit_scale=True) as bar:
                while block := response.read(2**20):
                    bar.update(len(block))
                    yield block
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"cannot download {Path(url).name} ({error}): {fix}") from error


def fetch(source: Source, s: Settings) -> Path:
    """The source's file in the data folder, downloaded and checked if it is not there yet."""
    folder = Path(s.data_dir or os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser()
    path, checksum = folder / Path(source.url).name, hashlib.sha256()
    fix = f"try again, or get {source.url} and put it in {folder}"
    if not path.exists():
        with replacing(path) as file:
            for block in download(source.url, fix):
                checksum.update(block)
                file.write(block)
            file.flush()
            require(source.sha256 in (None, checksum.hexdigest()), f"{path.name} arrived damaged: {fix}")
            if source.sha256 is None:
                source.examples(Path(file.name))
    return path


def cached(files: Callable[[], list[Path]], read: Callable[..., Any], *settings: object) -> Any:
    """What `read` makes of the files, kept until a file, a setting or dal's version changes."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dal" / "parsed"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):  # one process downloads and parses; the others wait for it
        paths = files()
        stamps = [(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
        path = folder / f"{digest(stamps, settings, WORD.pattern, __version__)[:16]}.pt"
        if not path.exists():
            save(path, tuple(read(*paths)))
    with reading(path, "delete it; it is only a cache"):
        return torch.load(path, weights_only=True, mmap=True)


# ==== 9. Run folders and classifiers ========================================================================

FORMAT = 2  # 1 lacks the setting warm_up
Row = dict[str, Any]  # a line of rounds.jsonl


def as_float64(probs: Any) -> Tensor:
    convert = partial(torch.as_tensor, dtype=torch.float64)
    try:
        return (
            torch.stack([*map(convert, probs)]) if isinstance(probs, Sequence) else convert(probs)
        ).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError("probs is no block of numbers: give [passes, texts, 2 or more classes]") from error


def as_strings(texts: Iterable[str]) -> list[str]:
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else []
    require(listed, "give a list of one or more texts")
    for at, text in enumerate(listed):
        require(isinstance(text, str), f"texts[{at}] is a {type(text).__name__}: give a string")
    return listed


class Classifier:
    """A trained model with all that it needs for new texts. `learn` yields them, and run folders hold one."""

    def __init__(self, model: Model, classes: list[str], lexicon: Lexicon, s: Settings) -> None:
        self._model, self._lexicon, self._settings = model, lexicon, s
        self.classes = classes
        self.notes: dict[str, Any] = {}  # plain values that are saved and loaded with it

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self._lexicon.words)}

    @cached_property
    def _whole(self) -> Model:
        """The model with the spare words in its table, and a last, zero row for every other word."""
        table_VD, spare_VD = self._model.table_VD, self._lexicon.spare_VD.to(self._model.table_VD)
        spare_VD = F.pad(spare_VD, (0, table_VD.shape[1] - spare_VD.shape[1], 0, 1))
        return self._model._replace(table_VD=torch.cat([table_VD, spare_VD]))

    def _encode(self, texts: Sequence[str]) -> Texts:
        s, unknown, texts = self._settings, len(self._lexicon.words), as_strings(texts)
        ids = [[self._ids.get(word, unknown) for word in tokenise(text)[: s.max_words]] for text in texts]
        words = torch.tensor([*itertools.chain(*ids), unknown], device=s.device)
        return Texts.of(words, torch.tensor(list(map(len, ids))))

    def predict(self, texts: Sequence[str]) -> Tensor:
        """Probabilities [N, C] with dropout off, in the order of `classes`."""
        return predict(self._whole, self._encode(texts), self._settings)

    def sample(self, texts: Sequence[str]) -> Tensor:
        """Probabilities [T, N, C] for `acquire`. Every call uses the same T networks."""
        with stream(self._settings.seed, "predict"):
            return passes(self._whole, self._encode(texts), self._settings.sets, self._settings).cpu()

    def save(self, folder: str | Path) -> None:
        """Replace the folder's model. Frozen vectors have a file of their own, which is written once."""
        try:
            torch.load(serialised(self.notes), weights_only=True)
        except Exception as error:
            raise UserError("the notes could not be loaded again: use plain Python values") from error
        folder, (table_VD, layers, linear) = Path(folder).expanduser(), self._model.each(Tensor.cpu)
        table: dict[str, Any] = {"table": table_VD.cpu()}
        tuned, frozen = (table, {}) if self._settings.tune_vectors else ({}, table)
        vectors = folder / f"vectors-{digest(*self._lexicon, *frozen.values())[:8]}.pt"
        if not vectors.exists():
            save(vectors, frozen | {"lexicon": tuple(self._lexicon)})
        about = dict(format=FORMAT, settings=asdict(self._settings), classes=self.classes, notes=self.notes)
        weights = dict(layers=layers, linear=linear and tuple(linear))
        save(folder / "model.pt", about | weights | tuned | {"vectors": vectors.name})
        for old in set(folder.glob(f"vectors-{'[0-9a-f]' * 8}.pt")) - {vectors}:
            old.unlink()

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Classifier:
        path = Path(folder).expanduser() / "model.pt"
        require(path.exists(), f"{folder} holds no model.pt: give the folder of one trained run")
        with reading(path, "restore the folder, or use another"):
            stored = torch.load(path, weights_only=True)
            require(stored["format"] <= FORMAT, "a newer dal wrote it")
            stored |= torch.load(path.with_name(stored["vectors"]), weights_only=True)
            s = Settings(**stored["settings"])
        s = settle_device(replace(s, device=device, backend="torch", precision="float32"))
        linear = stored["linear"] and Linear(*stored["linear"])
        model = Model(stored["table"].to(s.device), stored["layers"], linear).each(lambda w: w.to(s.device))
        classifier = cls(model, stored["classes"], Lexicon(*stored["lexicon"]), s)
        classifier.notes = stored["notes"]
        return classifier


def learn(
    texts: Sequence[str], oracle: Oracle, labels: Mapping[int, str | None] | None = None, **settings: Any
) -> Iterator[Classifier]:
    """The loop with your own oracle. Yields a Classifier after each training.

    `oracle(rows)` is given positions in `texts` and returns {row: class}. It may correct earlier rows; None
    passes on a row for good; an empty answer ends the loop. `labels` are the answers known beforehand.
    Until two classes are known, rows are chosen at random. `settings` are the command line's.
    """
    s = settle_device(configure(**{"dataset": "own texts"} | settings))
    require(not s.stop, "`stop` is for simulations: leave the loop when `settling` says so")
    require(callable(oracle), "`oracle` must be a function: known answers go in `labels`")
    texts = as_strings(texts)
    corpus = parse([(text, "") for text in texts], s.max_words)
    pool = shuffled(list(range(len(texts))), "pool")
    task = make_task(corpus._replace(splits={"pool": pool}), load_glove(s), s)
    s = settle_backend(task, s)

    def checked(answers: Mapping[int, str | None]) -> Labels:
        valid = isinstance(answers, Mapping) and all(row in range(len(texts)) for row in answers)
        require(valid, "labels must be a dict from positions in `texts` to classes")
        return {int(row): class_name(label) or None for row, label in answers.items()}

    known = checked(labels if labels is not None and len(labels) else {})
    while len(classes := sorted(set(filter(None, known.values())))) < 2:
        free = [row for row in shuffled(pool, s.seed, 0, "start") if row not in known]
        if not free or not (answers := checked(oracle(free[: s.init]))):
            return
        known |= answers
    task, first = task._replace(classes=classes), [known]
    for done in rounds(task, [], lambda rows: first.pop() if first else checked(oracle(rows)), s):
        yield Classifier(done.model, done.classes, task.lexicon, s)


def settling(predictions: Sequence[Sequence[str]]) -> tuple[float | None, bool]:
    """From each round's predicted classes on one fixed sample: the share that changed in the last round, and
    whether they have settled, which is when each of the last three rounds agrees with the one before it at a
    Cohen's kappa of 0.9 or more. Kappa, so that calling everything one class never counts as settled."""
    changed, steady = None, []
    for before, after in itertools.pairwise(map(np.array, predictions[-4:])):
        changed = float((before != after).mean())
        by_chance = 1 - sum((before == name).mean() * (after == name).mean() for name in set(after))
        steady.append(by_chance > 0 and 1 - changed / by_chance >= 0.9)
    return changed, len(steady) == 3 and all(steady)


# ---- Simulations


def run_folder(s: Settings, data: str) -> Path:
    """Named after the data and each setting that can change a row; --rounds only says when to stop."""
    neutral = ("rounds", "out", "data_dir", "dataset", "vectors", "text_column", "label_column", "encoding")
    s = replace(s, device=s.device.partition(":")[0], race=s.races, warm_up=s.warm_up * s.warms_up)
    changed = [(f.name, getattr(s, f.name)) for f in fields(s) if getattr(s, f.name) != f.default]
    key = digest(sorted(item for item in changed if item[0] not in neutral), data)
    method = "all-labels" if s.all_labels else f"{s.loop}-{s.posterior}-{s.acq}"
    return Path(s.out).expanduser() / f"{Path(s.dataset).stem}-{s.preset}-{method}-seed{s.seed}-{key[:8]}"


def as_begun(runs: list[Settings], task: Task, data: str, given: Overrides) -> list[Settings]:
    """Settle the back end and the warm-up. Where the command leaves them open, its stored runs decide."""

    def formats(runs: Iterable[Settings], **changes: Any) -> set[int]:
        folders = (run_folder(replace(s, **changes), data) for s in runs)
        return {read_config(folder)["format"] for folder in folders if (folder / "config.json").exists()}

    s, warming = runs[0], [s for s in runs if s.warms_up and "warm_up" not in given]
    begun = [name for name in ("triton", "torch") if s.backend == "auto" and formats(runs, backend=name)]
    backend = settle_backend(task, replace(s, backend=begun[0]) if begun else s).backend  # timings can flip
    changes: Overrides = dict(backend=backend)
    if 1 in formats(warming, **changes, warm_up=0) and not formats(warming, **changes):
        print(f"{s.out} has these runs from dal 0.1, so they go on with --warm-up 0.", file=sys.stderr)
        changes |= dict(warm_up=0)
    return [replace(s, **changes) for s in runs]


def read_config(folder: Path) -> dict[str, Any]:
    with reading(folder / "config.json", "restore it, or use another folder"):
        config = json.loads((folder / "config.json").read_bytes())
        require(config["format"] <= FORMAT, "a newer dal wrote it")
    return config


@contextmanager
def open_run(folder: Path, s: Settings, corpus: str) -> Iterator[list[Row]]:
    """Hold the folder against other processes, and give the rows that it has so far."""
    config, log = folder / "config.json", folder / "rounds.jsonl"
    new: Row = dict(asdict(s), format=FORMAT, versions=versions(), hardware=hardware(s.device), corpus=corpus)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process: wait for it, or use another --out") from None
    with lock:
        stored = read_config(folder) if config.exists() else new
        with reading(folder, "restore the folder, or use another --out"):
            rows = [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []
            require([row["round"] for row in rows] == list(range(len(rows))), "rounds.jsonl lacks a round")
        if stored is new or s.rounds > stored["rounds"]:
            with replacing(config) as file:
                file.write(json.dumps(stored | {"rounds": s.rounds}, indent=1).encode())
        yield rows


def write_rows(folder: Path, rows: list[Row]) -> None:
    with replacing(folder / "rounds.jsonl") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())


def last_round(pool: int, s: Settings) -> int:
    return min(s.rounds, math.ceil(max(0, pool - s.init) / s.query))


def measure(done: Round, task: Task, corpus: Corpus, rows: list[int], s: Settings) -> Row:
    """Describe a round, with its accuracy and calibration error (ten bins of confidence) on `rows`."""
    began = time.perf_counter()
    confidence_N, class_N = predict(done.model, task.texts[rows], s).max(-1)
    right_N = class_N == torch.tensor([done.classes.index(corpus.labels[row]) for row in rows])
    gaps = (confidence_N * 10).long().clamp(max=9).bincount(confidence_N - right_N.float())
    row: Row = dict(round=done.number, labels=len(done.labels), accuracy=int(right_N.sum()) / len(rows))
    row |= dict(tested=len(rows), calibration=round(float(gaps.abs().sum()) / len(rows), 4))
    if s.loop == "ceal":
        right = [guess == corpus.labels[id_] for id_, guess in done.guesses.items()]
        row |= dict(pseudo_labels=len(right), pseudo_accuracy=sum(right) / len(right) if right else None)
    seconds = done.seconds | {"test": time.perf_counter() - began}
    return row | dict(seconds={name: round(t, 3) for name, t in seconds.items()}, queried=done.queried)


def simulate(folder: Path, rows: list[Row], task: Task, corpus: Corpus, s: Settings) -> Iterator[Row]:
    """Add the missing rows to a run whose oracle is the corpus's own labels.

    A row is stored before its model, so after a kill between the two that round is simply done again.
    """
    last, predictions, end = None, [], last_round(len(task.pool), s)
    if (folder / "model.pt").exists() or len(rows) > 1:
        stored = Classifier.load(folder, s.device)
        number, predictions = stored.notes["round"], stored.notes["predictions"]
        require(number < len(rows), f"{folder} lacks rounds: restore it, or use another --out")
        asked = [id_ for row in rows[: number + 1] for id_ in row["queried"]]
        last = Round(number, stored._model, stored.classes, corpus.oracle(asked), [], {}, {})
    del rows[last.number + 1 if last else 0 :]
    loop = rounds(task, start_set(task.pool, corpus.labels, s), corpus.oracle, s, last)
    while not (s.stop and settling(predictions)[1]) and (done := next(loop, None)):
        probe_N = predict(done.model, task.texts[task.pool[:1000]], s).argmax(-1)
        predictions = [*predictions[-3:], [done.classes[c] for c in probe_N]]
        changed, settled = settling(predictions)
        part = None if done.number == end or (s.stop and settled) else s.test_sample or None
        row = measure(done, task, corpus, corpus.splits[s.split][:part], s)
        rows.append(row | dict(changed=changed, settled=settled))
        write_rows(folder, rows)
        classifier = Classifier(done.model, done.classes, task.lexicon, s)
        classifier.notes = dict(round=done.number, predictions=predictions)
        classifier.save(folder)
        yield rows[-1]


# ==== 10. Search (§4.2.2) ===================================================================================


def draw_trial(seed: int, number: int) -> Overrides:
    """One draw from Table 4.3, whose dropout ranges are keep probabilities."""
    rng = np.random.RandomState(int(digest(seed, number, "search")[:8], 16))

    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    return dict(
        batch=int(rng.choice([32, 64, 128])),
        epochs=int(rng.choice([4, 8, 10, 12, 14, 16])),
        **{f"drop_{of}": round(1 - rng.uniform(0.2, 1), 3) for of in ("word", "vector", "state", "output")},
        l2=round(log_uniform(3.1e-5, 1e-3), 7),
        units=round(log_uniform(128, 1024)),
        hidden=round(log_uniform(128, 1024)),
        lr=round(10 ** rng.uniform(-4, -0.6), 6),
    )


def trial(folder: Path, rows: list[Row], task: Task, corpus: Corpus, s: Settings) -> Iterator[Row]:
    """Like `simulate` on all labels, but no model is kept, and a training that diverges scores 0."""
    if not rows:
        try:
            done = next(rounds(task, task.pool, corpus.oracle, s))
            rows.append(measure(done, task, corpus, corpus.splits["validation"], s) | dict(queried=[]))
        except Diverged:
            rows.append(dict(round=0, labels=len(task.pool), accuracy=0.0, diverged=True, seconds={}))
        write_rows(folder, rows)
        yield rows[0]


def search_summary(results: dict[Settings, list[Row]]) -> str:
    """Write the winner's draws, and whatever else was fixed about its model, for --settings."""
    winner = max(results, key=lambda s: results[s][0]["accuracy"])
    require("diverged" not in results[winner][0], "every trial diverged: raise --trials")
    path = Path(winner.out).expanduser() / "best.json"
    usual = asdict(configure("search", dataset=winner.dataset, preset=winner.preset))
    fixed = {name for name, value in asdict(winner).items() if value != usual[name]}
    fixed -= {"seed", "split", "device", "backend", "precision", "out", "data_dir"}
    names = ("preset", *draw_trial(0, 0), *sorted(fixed))
    values = json.dumps({name: getattr(winner, name) for name in names})
    with replacing(path) as file:
        file.write(values.encode())
    accuracy = results[winner][0]["accuracy"]
    return f"best of {len(results)}, at {accuracy:.4f} on validation: {values}\nUse it with --settings {path}"


# ==== 11. Fast back ends ====================================================================================

# The largest difference from `reference` that a back end's read-out may show, in each precision.
TOLERANCE: dict[str, float] = {"float32": 1e-5, "float16": 5e-3, "bfloat16": 5e-2}
BLOCKS = dict(TEXTS=128, UNITS=32, DEPTH=32, num_warps=8, num_stages=3)  # the kernel's; bench.py sweeps them


def memory(s: Settings) -> int:
    """Bytes that passes work in: a quarter for networks, half for a chunk of texts, a quarter for buffers."""
    return 2**29 if s.device == "cpu" else 2**32


def networks_at_once(model: Model, count: int, s: Settings) -> list[int]:
    """`count` in groups. Their size is a power of 2, to divide among cores; an ensemble is never split."""
    net_bytes = 8 * len(model.table_VD) + 16 * sum(weight[0].numel() for weight in model.layers.values())
    size = max(2 ** int(math.log2(max(1, memory(s) // 4 // net_bytes))), model.networks)
    return [min(size, count - done) for done in range(0, count, size)]


def texts_at_once(nets: Nets, texts: Texts, s: Settings) -> int:
    count, _, units, inputs = nets.model.layers["lstm"].shape
    text_bytes = 4 * count * (2 * inputs + 6 * units + 2 * s.hidden) + 64 * int(texts.lengths_N.max())
    return max(1, memory(s) // 2 // text_bytes)


# ---- Removing what a pass drops


class Reduced(NamedTuple):
    """T networks without their dropped inputs and units. Each is filled up to the widest with dropped ones,
    which change nothing because their mask is 0. From here on D and H are the reduced widths."""

    dims_TD: Tensor  # which elements of the word vector remain
    places_TH: Tensor  # where each of the full network's units went
    lstm_TGHK: Tensor  # with the masks multiplied in
    bias_TGH: Tensor
    dims_T: Tensor  # each network's own D and H, on the host
    units_T: Tensor


def pick(tensor: Tensor, axis: int, index_TI: Tensor) -> Tensor:
    """Select along an axis, with other indices for each pass."""
    shape = [index_TI.shape[1] if a == axis else size for a, size in enumerate(tensor.shape)]
    view = [size if a in (0, axis) else 1 for a, size in enumerate(shape)]
    return tensor.gather(axis, index_TI.view(view).expand(shape))


def reduce(nets: Nets) -> Reduced:
    """Remove what the masks drop, for all passes at once. A unit goes if state and output both drop it."""
    layers, kept = nets.model.layers, (nets.vector_TD > 0, nets.state_TH + nets.output_TH > 0)
    dims_T, units_T = (keep.sum(1).clamp(min=1) for keep in kept)
    units_T = (units_T + -units_T % 16).clamp(max=kept[1].shape[1])  # whole SIMD vectors are faster
    dims_TD, units_TH = (keep.byte().argsort(descending=True, stable=True) for keep in kept)
    places_TH = units_TH.argsort().clamp(max=int(units_T.max()) - 1)
    dims_TD, units_TH = dims_TD[:, : int(dims_T.max())], units_TH[:, : int(units_T.max())]
    inputs_TK = torch.cat([dims_TD, nets.vector_TD.shape[1] + units_TH], 1)
    masks_TK = torch.cat([nets.vector_TD, nets.state_TH], 1).gather(1, inputs_TK)
    dims_TD, units_TH, places_TH, inputs_TK, masks_TK = (
        host.contiguous().to(nets.word_TV.device, non_blocking=True)
        for host in (dims_TD, units_TH, places_TH, inputs_TK, masks_TK)
    )
    lstm_TGHK = pick(pick(layers["lstm"], 2, units_TH), 3, inputs_TK) * masks_TK[:, None, None]
    return Reduced(dims_TD, places_TH, lstm_TGHK, pick(layers["lstm_bias"], 2, units_TH), dims_T, units_T)


# ---- The `torch` back end


def tile(s: Settings) -> tuple[int, int]:
    """The most texts and steps in one call of torch.lstm. On a CPU, that much stays in the cache."""
    return (128, 48) if s.device == "cpu" else (4096, 200)


def run_lstm(table_UD: Tensor, weights: list[Tensor], bucket: tuple[Tensor, Tensor], s: Settings) -> Tensor:
    """One ordinary LSTM, [N, R, H], in slices of time. Each slice holds only the texts still running."""
    (ids_LN, lengths_N), span, units = bucket, tile(s)[1], weights[1].shape[1]
    state, left_N = [table_UD.new_zeros(1, len(lengths_N), units)] * 2, lengths_N.to(table_UD.device)
    last = top = total = table_UD.new_zeros(len(lengths_N), units, dtype=torch.float32)
    for at in range(0, len(ids_LN), span):
        n = max(1, int((lengths_N > at).sum()))
        x_LND, state = F.embedding(ids_LN[at : at + span, :n], table_UD), [part[:, :n] for part in state]
        h_LNH, *state = torch.lstm(x_LND, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
        real_LN1 = torch.arange(at, at + len(h_LNH), device=left_N.device)[:, None, None] < left_N[:n, None]
        if s.readout == "pooled":
            h_LNH = h_LNH * real_LN1
            top = torch.cat([top[:n].maximum(h_LNH.amax(0)), top[n:]])
            total = torch.cat([total[:n] + h_LNH.sum(0), total[n:]])
        else:
            ends_1NH = (real_LN1.sum(0, True) - 1).clamp(min=0).expand(1, n, units)
            last = torch.cat([h_LNH.gather(0, ends_1NH)[0] * real_LN1[0], last[n:]])
    return torch.stack([top, total / left_N.clamp(min=1)[:, None]] if s.readout == "pooled" else [last], 1)


def one_core_each(work: Callable[[int], Tensor], count: int) -> list[Tensor]:
    """A core that has a pass to itself never waits for the others at the end of a step."""

    def alone() -> None:
        torch.get_num_threads()  # this thread takes torch's defaults now, not over the next line
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)

    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=alone) as pool:
            return list(pool.map(work, range(count)))
    finally:
        torch.set_num_threads(threads)


def vendor(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """oneDNN's or cuDNN's LSTM on each reduced network. Texts come longest first."""
    small, dtype, (size, span) = reduce(nets), getattr(torch, s.precision), tile(s)
    count, _, widest, inputs = small.lstm_TGHK.shape
    room = memory(s) // 4 // (span * 6 * dtype.itemsize * inputs)  # texts in slices at one time
    apart = s.device == "cpu" and not torch.is_grad_enabled() and 1 < torch.get_num_threads() <= count
    size = max(1, min(size, room // torch.get_num_threads() if apart else room))
    used_U, texts = texts.compact()
    table_UD = nets.model.table_VD.index_select(0, used_U)
    cuts = [texts[at : at + size] for at in range(0, len(texts), size)]
    buckets = [(cut.padded()[0], cut.lengths_N) for cut in cuts]

    def one_pass(t: int) -> Tensor:
        dims, units = int(small.dims_T[t]), int(small.units_T[t])
        keep_U1 = nets.word_TV[t, used_U, None]
        vectors_UD = (keep_U1 * table_UD.index_select(1, small.dims_TD[t, :dims])).to(dtype)
        lstm_GHK, bias_GH = small.lstm_TGHK[t, :, :units], small.bias_TGH[t, :, :units]
        parts = lstm_GHK[..., :dims], lstm_GHK[..., -widest:][..., :units], bias_GH, torch.zeros_like(bias_GH)
        flat = torch.cat([part.flatten() for part in parts]).to(dtype)  # cuDNN wants views of one buffer
        views = flat.split([part.numel() for part in parts])
        weights = [view.view(-1, *part.shape[2:]) for view, part in zip(views, parts, strict=True)]
        read_NRH = torch.cat([run_lstm(vectors_UD, weights, bucket, s) for bucket in buckets])
        return F.pad(read_NRH, (0, widest - units))

    reads = one_core_each(one_pass, count) if apart else list(map(one_pass, range(count)))
    return pick(torch.stack(reads), 3, small.places_TH)  # a removed unit reads another's value; its mask is 0


# ---- The `triton` back end


def lstm_kernel(
    words: tl.tensor, starts: tl.tensor, lengths: tl.tensor, table: tl.tensor, word_masks: tl.tensor,
    dims: tl.tensor, widths: tl.tensor, lstm: tl.tensor, bias: tl.tensor,
    inputs: tl.tensor, cells: tl.tensor, reads: tl.tensor, texts: int, vocabulary: int, table_width: int,
    D: tl.constexpr, H: tl.constexpr, POOLED: tl.constexpr, DOT: tl.constexpr,
    TEXTS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """One program runs one pass over one block of texts, from the first word to the last:

        for each step:
            write the masked word vectors beside the last state, in inputs[step % 2] = [x | h]
            wait for all threads
            for each chunk of units:
                gates = inputs[step % 2] @ lstm + bias;  update the cells and the read-out
                write the new state into inputs[1 - step % 2]

    One barrier a step is enough, because the half of `inputs` being read is never the one being written.
    """
    K: tl.constexpr = D + H
    blocks = tl.cdiv(texts, TEXTS)  # a pass's blocks are neighbours, so its weights stay in the L2 cache
    program, lane = tl.program_id(0).to(tl.int64), tl.arange(0, TEXTS)
    t, text = program // blocks, program % blocks * TEXTS + lane
    start, length = tl.load(starts + text, text < texts, 0), tl.load(lengths + text, text < texts, 0)
    longest, share, width = tl.max(length), 1 / tl.maximum(length, 1), tl.load(widths + t)
    depth, unit, gate = tl.arange(0, DEPTH), tl.arange(0, UNITS), tl.arange(0, 4 * UNITS)
    inputs += program * 2 * TEXTS * K
    cells += program * TEXTS * H
    reads += program * TEXTS * (1 + POOLED) * H
    step = 0
    while step < longest:
        now, then, real = inputs + step % 2 * TEXTS * K, inputs + (1 - step % 2) * TEXTS * K, step < length
        word = tl.load(words + start + step, real, 0)
        keep = tl.load(word_masks + t * vocabulary + word)
        for d in range(0, D, DEPTH):
            x = tl.load(table + word[:, None] * table_width + tl.load(dims + t * D + d + depth)[None, :])
            tl.store(now + lane[:, None] * K + d + depth[None, :], x * keep[:, None])
        tl.debug_barrier()
        chunk = 0
        while chunk * UNITS < width:
            first = (t * H + chunk * UNITS) * 4  # a chunk's four gates are adjacent rows of `lstm`
            z = tl.zeros((TEXTS, 4 * UNITS), tl.float32)
            for k in range(0, K, DEPTH):
                left = tl.load(now + lane[:, None] * K + k + depth[None, :])
                right = tl.load(lstm + first * K + gate[None, :] * K + k + depth[:, None])
                z = tl.dot(left, right, z, input_precision=DOT)
            z += tl.load(bias + first + gate)[None, :]
            ig, fo = tl.split(tl.permute(tl.reshape(z, (TEXTS, 2, 2, UNITS)), (0, 3, 1, 2)))
            i, g = tl.split(ig)
            f, o = tl.split(fo)
            column = chunk * UNITS + unit[None, :]
            cell, read = cells + lane[:, None] * H + column, reads + lane[:, None] * (1 + POOLED) * H + column
            c = tl.sigmoid(f) * tl.load(cell) + tl.sigmoid(i) * (2 * tl.sigmoid(2 * g) - 1)  # tanh
            h = tl.sigmoid(o) * (2 * tl.sigmoid(2 * c) - 1)
            tl.store(cell, c)
            tl.store(then + lane[:, None] * K + D + column, h)
            if POOLED:
                h = tl.where(real[:, None], h, 0)
                tl.store(read, tl.maximum(tl.load(read), h))
                tl.store(read + H, tl.load(read + H) + h * share[:, None])
            else:
                tl.store(read, h, (step == length - 1)[:, None])
            chunk += 1
        step += 1


@cache
def jitted_kernel() -> Any:
    return triton.jit(lstm_kernel, do_not_specialize=["texts", "vocabulary", "table_width"])


def kernel_arguments(nets: Nets, small: Reduced, texts: Texts, s: Settings) -> dict[str, Any]:
    """Pack the reduced networks into whole blocks, and make the kernel's scratch memory."""
    table_VD, dtype, pooled = nets.model.table_VD, getattr(torch, s.precision), s.readout == "pooled"
    (count, dims), units = small.dims_TD.shape, small.lstm_TGHK.shape[2]
    chunk, depth = (BLOCKS[name] * 2 // dtype.itemsize for name in ("UNITS", "DEPTH"))  # half in float32
    D, H = dims + -dims % depth, units + -units % max(chunk, depth)
    from_x, from_h = small.lstm_TGHK.to(dtype).split([dims, units], 3)
    lstm_TGHK = torch.cat([F.pad(from_x, (0, D - dims)), F.pad(from_h, (0, H - units))], 3)

    def chunked(weights_TGHK: Tensor) -> Tensor:
        padded = F.pad(weights_TGHK, (0, 0, 0, H - units))
        return padded.unflatten(2, (-1, chunk)).transpose(1, 2).contiguous()

    def sent(host: Tensor) -> Tensor:
        return host.contiguous().to(table_VD.device, non_blocking=True)

    slots, zeros = len(texts) + -len(texts) % BLOCKS["TEXTS"], table_VD.new_zeros
    return BLOCKS | dict(
        words=texts.words, starts=sent(texts.starts_N), lengths=sent(texts.lengths_N.int()),
        table=table_VD.contiguous(), word_masks=nets.word_TV, dims=F.pad(small.dims_TD.int(), (0, D - dims)),
        widths=sent(small.units_T.int()), lstm=chunked(lstm_TGHK),
        bias=chunked(small.bias_TGH[..., None]), inputs=zeros(count, slots, 2, D + H, dtype=dtype),
        cells=zeros(count, slots, H), reads=zeros(count, slots, 1 + pooled, H),
        texts=len(texts), vocabulary=len(table_VD), table_width=table_VD.shape[1], D=D, H=H,
        POOLED=int(pooled), UNITS=chunk, DEPTH=depth, enable_fp_fusion=True,
        DOT="tf32x3" if dtype == torch.float32 else "tf32",  # tf32x3 has float32's accuracy
    )  # fmt: skip


def fused(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """All passes over all texts in one launch."""
    small = reduce(nets)
    arguments = kernel_arguments(nets, small, texts, s)
    count, slots, _, _ = arguments["reads"].shape
    jitted_kernel()[(count * slots // BLOCKS["TEXTS"],)](**arguments)
    return pick(arguments["reads"][:, : len(texts)], 3, small.places_TH)


# ---- Choosing the back end and the device

BACKENDS: dict[str, Callable[[Nets, Texts, Settings], Tensor]] = {
    "reference": reference,
    "torch": vendor,
    "triton": fused,
}


@torch.no_grad()
def kernel_fault(task: Task, s: Settings) -> str | None:
    """Try the kernel beside the `torch` back end on a small batch, and say what is wrong, if anything."""
    texts = task.texts[task.pool[:256]]
    texts = texts[texts.lengths_N.argsort(descending=True)]
    with stream("kernel check"):
        nets = draw(new_model(task.table_VD, 2, s), min(s.sets, 16), s)

    def run(backend: Callable[[Nets, Texts, Settings], Tensor], s: Settings) -> tuple[Tensor, float]:
        backend(nets, texts, s).cpu()  # compiles and warms up
        began = time.perf_counter()
        read_TNRH, seconds = backend(nets, texts, s).cpu(), time.perf_counter() - began
        return read_TNRH * (nets.output_TH > 0)[:, None, None], seconds

    try:
        got, seconds = run(fused, s)
    except Exception as error:  # a missing module, compiler or driver each raise their own kind
        return f"failed to compile or launch ({type(error).__name__}: {tidy(str(error))[-200:]})"
    gap = float((got - run(vendor, exact(s, s.posterior))[0]).abs().max())
    if not gap <= TOLERANCE[s.precision]:
        return f"differs from the torch back end by {gap:.1e}"
    return "is slower than torch here" if s.backend == "auto" and seconds > run(vendor, s)[1] else None


def settle_backend(task: Task, s: Settings) -> Settings:
    """Resolve `auto`. The kernel is used only after it has passed its check on this machine."""
    if s.backend not in ("auto", "triton"):
        return s
    if not (fault := kernel_fault(task, s)):
        return replace(s, backend="triton")
    require(s.backend == "auto", f"the Triton kernel {fault}: use --backend torch")
    print(f"The Triton kernel {fault}; using torch.", file=sys.stderr)
    return replace(s, backend="torch")


def settle_device(s: Settings) -> Settings:
    """Resolve the device and the precision, and make torch repeatable on that device."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    there = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    device = ("cuda" if gpus else "cpu") if s.device == "auto" else s.device
    require(device in there, f"--device {device} is not there: choose from {', '.join(there)}")
    # Gradients through hundreds of steps become denormal, and slow. Threads started later inherit this.
    torch.set_flush_denormal(True)
    if device == "cpu":
        interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        require(s.backend != "triton" or interpreted, "triton needs a CUDA device: use --backend torch")
        require(s.precision != "float16" or s.backend == "triton", "float16 needs CUDA: use --precision auto")
        native = torch.cpu._is_avx512_bf16_supported() and s.backend in ("auto", "torch")
        precision = "bfloat16" if native else "float32"
    else:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.allow_tf32 = False
        torch.cuda.set_device(int(device.partition(":")[2] or os.environ.get("LOCAL_RANK", "0")) % gpus)
        precision = "float16"
    precision = precision if s.precision == "auto" else s.precision
    s = replace(s, device=device, precision="float32" if s.backend == "reference" else precision)
    return replace(s, backend="torch") if s.backend == "auto" and device == "cpu" else s


def versions() -> dict[str, str]:
    libraries = {module.__name__: str(module.__version__) for module in (torch, np)}
    return dict(dal=__version__, python=platform.python_version(), **libraries)


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()} {instructions}, {torch.get_num_threads()} thread(s)"


# ==== 12. Command line ======================================================================================


def progress(items: Iterable[Any], what: str) -> Iterable[Any]:
    """A bar for work within a round. It shows only in a terminal, and only if the work takes a while."""
    return tqdm(items, what, leave=False, delay=2, disable=None)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **options)  # an abbreviation would break on a new flag
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # not every terminal has "±"

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def parser() -> Parser:
    """The flags are the fields of Settings."""
    flags = Parser("dal", description="Choose the texts that are worth labelling.")
    commands = dict(simulate="active learning (the default)", train="all labels", search="tune on validation")
    about = "; ".join(map(": ".join, commands.items()))
    flags.add_argument("command", nargs="?", default="simulate", choices=commands, help=about)
    flags.add_argument("--trials", type=int, default=60, help="draws of the search (default: 60)")
    flags.add_argument("--settings", type=Path, help="a JSON file of settings, such as a search's best.json")
    for spec in fields(Settings):
        among, nargs = spec.metadata["among"], "+" if spec.name in ("acq", "seed") else None
        how: dict[str, Any] = dict(type=kind(spec), choices=among and list(among()), nargs=nargs)
        how = dict(action=argparse.BooleanOptionalAction) if kind(spec) is bool else how
        fast, thesis = PRESETS["fast"].get(spec.name, spec.default), spec.default
        values = f" (fast: {fast}; thesis: {thesis})" if fast != thesis else f" (default: {thesis})"
        text = spec.metadata["help"] + ("" if thesis in ("", None) else values)
        flags.add_argument(flag(spec.name), dest=spec.name, default=argparse.SUPPRESS, help=text, **how)
    return flags


def plan(argv: Sequence[str] | None) -> tuple[str, list[Settings], Overrides]:
    """The command, the Settings of each run (a seed's runs are neighbours), and what the user gave."""
    given = vars(parser().parse_args(argv))
    command, trials, path = given.pop("command"), given.pop("trials"), given.pop("settings")
    for name in ("acq", "init", "rounds", "loop", "stop") if command != "simulate" else ():
        require(name not in given, f"{command} uses all labels at once: leave out {flag(name)}")
    if "steps" in given:  # over the epochs of a trial or a settings file too
        given.setdefault("epochs", 0)
    if path:
        with reading(path, "give --settings a JSON object of settings"):
            stored = json.loads(path.read_text("utf-8-sig"))
            require(isinstance(stored, dict), "it is not an object")
        given = stored | {name: [stored[name]] for name in ("acq", "seed") if name in stored} | given
    seeds, acqs = given.pop("seed", [Settings.seed]), given.pop("acq", [])
    variants = [{"acq": acq} for acq in acqs] or [{}]
    if command == "search":
        require(trials > 0 and len(seeds) == 1, "search needs one seed and at least one trial")
        require(given.get("split") != "test", "search chooses on validation data: leave out --split")
        out, name = Path(given.pop("out", Settings.out)), Path(given.get("dataset", Settings.dataset)).stem
        out /= f"{name}-search-{digest(sorted(given.items()), seeds)[:8]}"
        variants = [draw_trial(seeds[0], n) | dict(split="validation", out=str(out)) for n in range(trials)]
    runs = [configure(command, **variant | given, seed=seed) for seed in seeds for variant in variants]
    return command, list(dict.fromkeys(runs)), given


def title(s: Settings) -> str:
    return "demo (synthetic)" if s.dataset == "demo" else Path(s.dataset).name


def introduction(s: Settings, corpus: Corpus) -> str:
    additions = {
        f"{s.pool_dims} pool-vector dimensions": s.pool_dims,
        "frozen word vectors": not s.tune_vectors,
        "a max and mean read-out": s.readout == "pooled",
        "a hidden layer": s.hidden,
        "a linear path": s.linear,
        "an annealed learning rate": s.anneal,
        "label smoothing": s.smoothing,
        f"coverage of a shortlist of {s.shortlist}Q": s.rounds and s.shortlist > 1,
        f"coverage alone under {s.warm_up} labels": s.shortlist > 1 and s.warm_up > s.init,
        "racing where it applies": s.rounds and s.race,
    }
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in corpus.splits.items())
    added = ", ".join(name for name, on in additions.items() if on) or "nothing"
    partly = s.rounds > 0 and 0 < s.test_sample < len(corpus.splits[s.split])
    return (
        f"preset {s.preset}, device {s.device}, back end {s.backend} in {s.precision}; {hardware(s.device)}\n"
        f"added to the thesis's model: {added}\n"
        f"{title(s)}: {len(set(corpus.labels))} classes; {sizes} texts; accuracy is on the {s.split} set"
        + (f" (before the last round, on a fixed {s.test_sample:,} of it)" if partly else "")
    )


def round_line(row: Row, name: str) -> str:
    line = f"{name}  round {row['round']:3}  labels {row['labels']:5}  "
    line += "diverged" if row.get("diverged") else f"accuracy {row['accuracy']:.4f}"
    if row.get("changed") is not None:
        line += f"  changed {row['changed']:5.1%}" + " (settled)" * row["settled"]
    if row.get("pseudo_labels"):
        line += f"  pseudo-labels {row['pseudo_labels']} ({row['pseudo_accuracy']:.1%} right)"
    return f"{line}  {sum(row['seconds'].values()):.1f} s"


def method(s: Settings) -> str:
    return "all labels" if s.all_labels else s.acq


def summary(results: dict[Settings, list[Row]]) -> str:
    """Mean ± standard deviation over seeds. Curves are compared on the rounds that all runs have."""

    def spread(values: Any, sign: str = "") -> str:
        deviation = f" ± {np.std(values, ddof=1):.4f}" if len(values) > 1 else ""
        return f"{np.mean(values):{sign}.4f}{deviation}"

    runs: dict[str, list[list[Row]]] = defaultdict(list)
    for s, rows in results.items():
        runs[method(s)].append(rows)
    shared = min(map(len, results.values()))
    means = {m: np.mean([[row["accuracy"] for row in rows[:shared]] for rows in runs[m]], 1) for m in runs}
    corner = f"{title(s)}, {len(runs[method(s)])} seed(s)"
    table = [[corner, "labels", "tested", "accuracy", "over the curve"]]
    for name, group in runs.items():
        labels, tested, last = ([rows[-1][key] for rows in group] for key in ("labels", "tested", "accuracy"))
        table.append([name, f"{np.mean(labels):,.0f}", f"{min(tested):,}", spread(last), spread(means[name])])
        if "random" in runs and name != "random":
            table[-1].append(f"{spread(means[name] - means['random'], '+')} against random, paired")
    lines = (" ".join(map(str.ljust, line, (28, 7, 7, 17, 17, 0))) for line in table)
    return "\n".join(map(str.rstrip, lines)) + f"\nRun folders are in {s.out}"


def run_all(command: str, runs: list[Settings], given: Overrides) -> None:
    """The runs share the data and the word vectors. Under torchrun, each rank takes every n-th run."""
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    s = settle_device(runs[0])
    corpus, glove = load_corpus(s), load_glove(s)
    task, seen = make_task(corpus, glove, s), digest(*corpus)
    data, length = digest(seen, *glove), last_round(len(task.pool), s) + 1
    runs = [replace(run, device=s.device, backend=s.backend, precision=s.precision) for run in runs]
    runs = as_begun(runs, task, data, given)
    with ExitStack() as stack:
        folders = {n: run_folder(runs[n], data) for n in range(rank, len(runs), ranks)}
        logs = {n: stack.enter_context(open_run(folder, runs[n], seen)) for n, folder in folders.items()}
        if rank == 0:
            print(introduction(runs[0], corpus), flush=True)
        left = sum(max(0, length - len(rows)) for rows in logs.values())
        bar = stack.enter_context(tqdm(total=left, unit="round", leave=False, disable=rank > 0))
        work = trial if command == "search" else simulate
        for n, rows in logs.items():
            name = f"trial {n}" if command == "search" else f"{method(runs[n])} seed {runs[n].seed}"
            for row in rows[:length]:
                bar.write(round_line(row, name) + "  (stored)")
            for row in work(folders[n], rows, task, corpus, runs[n]):
                bar.update()
                bar.write(round_line(row, name))
                sys.stdout.flush()
    shares = [logs] * ranks
    if ranks > 1:
        dist.all_gather_object(shares, logs)
    if rank == 0:
        results = {run: shares[n % ranks][n][:length] for n, run in enumerate(runs)}
        print("\n" + (search_summary(results) if command == "search" else summary(results)))


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (default: the program's arguments), and return the exit status."""
    try:
        command, runs, given = plan(argv)
        with ExitStack() as stack:
            if dist.is_torchelastic_launched():  # only results are exchanged, perhaps after a long wait
                dist.init_process_group("gloo", timeout=timedelta(days=30))
                stack.callback(dist.destroy_process_group)
            run_all(command, runs, given)
    except UserError as error:
        print(f"dal: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"dal: {error}: check the path, its permissions and the free space", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("dal: stopped; the same command resumes after the last finished round", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
