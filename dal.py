"""Deep active learning for text: choose the texts that are worth labelling.

A variational LSTM over GloVe, Monte Carlo dropout for its uncertainty, and the loop of Moura 2018, "Deep
Active Learning using Monte Carlo Dropout". Equation (eq.), section (§) and table numbers are that thesis's.

    python dal.py --acq random bald                            a synthetic demo; no download
    python dal.py --dataset imdb --acq bald                    the `fast` preset
    python dal.py --dataset imdb --acq bald --preset thesis    the thesis's exact protocol
    python dal.py train --dataset subj                         all labels: the ceiling

HEADLINE

One idea carries the design. A pass uses one set of masks for all texts, so a dropped unit can be removed
instead of multiplied by zero, and each pass is a small, ordinary LSTM:

    model --draw--> T networks --back end, head--> probs_TNC --acquisition--> scores_N --> Q rows

A tensor's name ends in its axes:
    T passes    N texts    L words of a text    C classes    V vocabulary    U words in use
    D width of a word vector    H units    G the four gates    K = D + H    R read-outs of a unit (1 or 2)

Sections. The method is 2 to 6; the rest feeds it, stores it or makes it faster.
    1 settings    2 model    3 passes    4 acquisition    5 training    6 loop
    7 what `fast` adds    8 data and vectors    9 run folders    10 fast back ends    11 command line
"""

from __future__ import annotations

import argparse
import hashlib
import http.client
import io
import itertools
import json
import math
import os
import pickle
import platform
import re
import shutil
import sys
import tarfile
import time
import unicodedata
import urllib.request
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import filelock
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

with suppress(ImportError):  # only the `triton` back end needs it
    import triton
    import triton.language as tl

__all__ = ["acquire", "main"]
__version__ = "0.1.0"


# ==== 1. Settings and presets ===============================================================================


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""


def require(holds: object, message: str) -> None:
    if not holds:
        raise UserError(message)


def setting(default: Any, text: str, low: float = 0, below: float = 2**31, among: Any = None) -> Any:
    """A field of Settings: a number in [low, below), or one of the names that `among()` returns."""
    return field(default=default, metadata={"help": text, "low": low, "below": below, "among": among})


@dataclass(frozen=True)
class Settings:
    """One run. The defaults are the thesis's; run folders are named after what differs from them."""

    dataset: str = setting("demo", "the corpus; demo is synthetic", among=lambda: PROTOCOLS)
    preset: str = setting("fast", "the source of every setting not given", among=lambda: PRESETS)
    acq: str = setting("bald", "how texts are scored; a run for each", among=lambda: ACQUISITIONS)
    seed: int = setting(0, "a run for each; methods with one seed share their start")
    loop: str = setting("retrain", "what a round trains", among=lambda: ("retrain", "ceal", "continuous"))
    posterior: str = setting("dropout", "where the passes come from", among=lambda: ("dropout", "softmax"))
    init: int = setting(10, "labels in the random start set", low=1)
    rounds: int = setting(100, "queries after the start set")
    query: int = setting(10, "texts labelled in a round, Q", low=1)
    pool_sample: int = setting(2000, "unlabelled texts scored in a round", low=1)
    passes: int = setting(100, "Monte Carlo passes, T", low=1, below=100_001)
    race: bool = setting(False, "spend passes only on texts that can still be among the best Q")
    ceal_delta: float = setting(0.005, "CEAL's first threshold, in bits")
    ceal_decay: float = setting(1e-6, "CEAL's dr")
    split: str = setting("test", "where accuracy is measured", among=lambda: ("test", "validation"))
    test_sample: int = setting(0, "rounds before the last are tested on this many fixed texts; 0 for all")

    max_words: int = setting(600, "words kept of each text", low=1)
    vectors: str = setting("glove", "glove (6B, 100d), the path of a GloVe text file, or none")
    pool_dims: int = setting(0, "dimensions learnt from the unlabelled pool for each word", below=1025)
    tune_vectors: bool = setting(True, "train the word vectors; otherwise they are standardised and frozen")
    units: int = setting(285, "width of the LSTM", low=1, below=1025)
    readout: str = setting("last", "last state, or maximum and mean", among=lambda: ("last", "pooled"))
    hidden: int = setting(0, "width of a hidden layer in the head; 0 for none", below=8193)
    drop_word: float = setting(0.5, "drop rate of word types (rows of the embedding matrix)", below=1)
    drop_vector: float = setting(0.5, "drop rate of a word vector's elements", below=1)
    drop_state: float = setting(0.5, "drop rate of the recurrent state", below=1)
    drop_output: float | None = setting(None, "gives the output its own mask, not the state's", below=1)

    epochs: int = setting(150, "epochs of a training; 0 to train for --steps")
    steps: int = setting(0, "Adam steps of a training, whatever the number of labels, if --epochs is 0")
    later_share: float = setting(1 / 3, "length of the continuous loop's later trainings, against the first")
    batch: int = setting(64, "texts in a minibatch", low=1)
    sort_batches: bool = setting(False, "fill a minibatch with texts of similar length")
    lr: float = setting(0.001, "Adam's learning rate", low=1e-12)
    anneal: bool = setting(False, "lower the learning rate to 0 over the second half of a training")
    l2: float = setting(0.00031, "the loss gains l2 / 2 times the squared weights of the LSTM and the head")
    clip: float = setting(5.0, "largest gradient norm", low=1e-12)

    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    backend: str = setting("auto", "what runs the Monte Carlo passes", among=lambda: ("auto", *BACKENDS))
    precision: str = setting("auto", "of the Monte Carlo passes", among=lambda: ("auto", *TOLERANCE))
    out: str = setting("runs", "where run folders go")
    data_dir: str = setting("", "where corpora and GloVe are kept; else $DAL_DATA, else ~/.cache/dal")

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, name, rule = getattr(self, spec.name), flag(spec.name), spec.metadata
            if rule["among"]:
                names = rule["among"]()
                require(value in names, f"{name} {value!r} is unknown: choose from {', '.join(names)}")
            elif isinstance(value, int | float):
                low, below = rule["low"], rule["below"]
                require(low <= value < below, f"{name} is {value}: give at least {low} and less than {below}")
        require(self.epochs or self.steps, "--epochs and --steps are both 0: give one of them")
        require(self.query <= self.pool_sample, "--query exceeds --pool-sample: raise --pool-sample")
        require(self.vectors != "none" or self.pool_dims, "--vectors none leaves no vectors: add --pool-dims")
        noisy = self.drop_word or self.drop_vector or self.drop_state or self.drop_output
        for name in (self.acq, self.ceal_score) if self.loop == "ceal" else (self.acq,):
            if ACQUISITIONS[name].least_passes > 1:
                why = f"{name} measures disagreement between passes, so it is 0 for every text with"
                require(self.posterior != "softmax", f"{why} --posterior softmax: use --acq entropy")
                require(self.sets > 1, f"{why} one pass: raise --passes")
                require(noisy, f"{why} no dropout: raise a drop rate")

    @property
    def sets(self) -> int:
        """How many networks the posterior is sampled for."""
        return 1 if self.posterior == "softmax" else self.passes

    @property
    def ceal_score(self) -> str:
        return "entropy" if self.posterior == "softmax" else "bald"

    @property
    def races(self) -> bool:
        """Racing is off wherever every text's full score matters."""
        return self.race and self.loop != "ceal" and self.sets > 1 and ACQUISITIONS[self.acq].least_passes > 0


def flag(name: str) -> str:
    return "--seeds" if name == "seed" else "--" + name.replace("_", "-")


Overrides = dict[str, Any]
PROTOCOLS: dict[str, Overrides] = {  # §4.3.2; the thesis has neither TREC nor the demo
    "demo": dict(vectors="none", query=20, rounds=6, pool_sample=1000),
    "imdb": dict(init=225),
    "subj": dict(rounds=400, max_words=20),
    "trec": dict(),
}
PRESETS: dict[str, Overrides] = {
    "fast": dict(
        rounds=10, query=100, passes=20, race=True, test_sample=2500, max_words=600,
        pool_dims=64, tune_vectors=False, units=128, readout="pooled", drop_word=0.1, drop_vector=0.25,
        epochs=0, steps=250, batch=32, sort_batches=True, lr=0.004, anneal=True, l2=1e-4,
    ),
    "thesis": dict(),
}  # fmt: skip
FULL_DATA: dict[str, Overrides] = {  # `train`; Table 5.4 lists keep probabilities, these are 1 - keep
    "fast": dict(epochs=4),
    "thesis": dict(
        epochs=16, lr=0.0041, drop_word=0.733, drop_vector=0.432, drop_state=0.145, drop_output=0.306
    ),
}


def configure(command: str = "simulate", **given: Any) -> Settings:
    """Layer the settings: the corpus's protocol, the preset, the command's needs, and what was given."""
    dataset, preset = given.get("dataset", Settings.dataset), given.get("preset", Settings.preset)
    layers = [PROTOCOLS.get(dataset, {}), PRESETS.get(preset, {})]
    if dataset == "demo":  # it stays small under either preset
        layers.reverse()
    if given.get("vectors", PROTOCOLS.get(dataset, {}).get("vectors")) == "none":
        layers.append(dict(pool_dims=PRESETS["fast"]["pool_dims"]))
    if command == "train":  # a simulation whose start set is the whole pool
        layers.append(FULL_DATA.get(preset, {}) | dict(init=2**31 - 1, rounds=0, acq="random"))
    if "steps" in given:
        layers.append(dict(epochs=0))
    return Settings(**{name: value for layer in (*layers, given) for name, value in layer.items()})


# ==== 2. Model (§3.4, §4.2.2) ===============================================================================

Model = dict[str, Tensor]  # "table", the word vectors, and the layers' weights, which have a leading T axis


@dataclass(frozen=True)
class Texts:
    """Texts as word ids. `words` is on the device; `starts` and `lengths` stay on the host."""

    words: Tensor
    starts_N: Tensor
    lengths_N: Tensor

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
        used_U, ids_NL = self.padded()[0].T.unique(return_inverse=True)
        return used_U, Texts(ids_NL.flatten(), torch.arange(len(self)) * ids_NL.shape[1], self.lengths_N)


class Nets(NamedTuple):
    """T networks: their weights, and masks that are already divided by their keep probability."""

    weights: Model
    word_TV: Tensor
    vector_TD: Tensor  # these three are small, and stay on the host so that their counts cost no wait
    state_TH: Tensor
    output_TH: Tensor


def new_model(vectors: Model, classes: int, s: Settings) -> Model:
    """Fresh Glorot weights over the given word vectors."""
    table_VD, read = vectors["table"], s.units * (2 if s.readout == "pooled" else 1)
    shapes: dict[str, tuple[int, ...]] = {"lstm": (4, s.units, table_VD.shape[1] + s.units)}
    shapes |= {"hidden": (s.hidden, read)} if s.hidden else {}
    shapes |= {"head": (classes, s.hidden or read)}
    model = {}
    for name, (*outputs, inputs) in shapes.items():
        bound = math.sqrt(6 / (math.prod(outputs) + inputs))
        model[name] = torch.empty(1, *outputs, inputs).uniform_(-bound, bound)
        model[name + "_bias"] = torch.zeros(1, *outputs)
    model["lstm_bias"][:, 1] = 1  # the forget gate starts open
    return vectors | {name: weight.to(table_VD.device) for name, weight in model.items()}


def reference(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """The variational LSTM as its equations are written. The other back ends are tested against it."""
    table_VD, lstm_TGHK, bias_TGH = (nets.weights[name] for name in ("table", "lstm", "lstm_bias"))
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

    def layer(name: str, inputs: Tensor) -> Tensor:
        return torch.baddbmm(nets.weights[name + "_bias"][:, None], inputs, nets.weights[name].mT)

    output_T11H = nets.output_TH[:, None, None].to(read_TNRH.device, non_blocking=True)
    features = (output_T11H * read_TNRH).flatten(2)
    return layer("head", layer("hidden", features).relu() if "hidden" in nets.weights else features)


# ==== 3. Passes (§3.4.2, §3.6.2) ============================================================================

# Bytes of working memory for passes: a quarter for the networks, half for a chunk of texts, and a quarter
# for a back end's own buffers.
MEMORY = {"cpu": 2**30, "cuda": 2**32}


def draw(model: Model, count: int, s: Settings) -> Nets:
    """Sample `count` networks from the posterior. Under `softmax` nothing is dropped."""

    def mask(size: int, rate: float, device: torch.device | None = None) -> Tensor:
        keep = 1.0 if s.posterior == "softmax" else 1 - rate
        return (torch.rand(count, size, device=device) < keep) / keep

    words, width = model["table"].shape
    word_TV, vector_TD = mask(words, s.drop_word, model["table"].device), mask(width, s.drop_vector)
    state_TH = mask(s.units, s.drop_state)
    output_TH = state_TH if s.drop_output is None else mask(s.units, s.drop_output)
    layers = {name: w.expand(count, *w.shape[1:]) for name, w in model.items() if name != "table"}
    return Nets(model | layers, word_TV, vector_TD, state_TH, output_TH)


def forward(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """Logits [T, N, C]. Texts go through in chunks of similar length, as many as fit in memory."""
    count, _, units, inputs = nets.weights["lstm"].shape
    text_bytes = count * 4 * (2 * inputs + 6 * units) + 48 * int(texts.lengths_N.max())
    order_N = texts.lengths_N.argsort(descending=True, stable=True)
    chunks = order_N.split(max(1, MEMORY[s.device.partition(":")[0]] // 2 // text_bytes))
    logits_TNC = torch.cat([head(nets, BACKENDS[s.backend](nets, texts[rows], s)) for rows in chunks], 1)
    return logits_TNC[:, order_N.argsort().to(logits_TNC.device, non_blocking=True)]


@torch.no_grad()
def passes(model: Model, texts: Texts, count: int, s: Settings) -> Tensor:
    """Probabilities [T, N, C] from `count` stochastic passes. Networks are drawn as many at once as fit."""
    net_bytes = 8 * len(model["table"]) + 12 * model["lstm"][0].numel()
    group = max(1, MEMORY[s.device.partition(":")[0]] // 4 // net_bytes)
    sizes = [min(group, count - done) for done in range(0, count, group)]
    return torch.cat([forward(draw(model, size, s), texts, s).softmax(-1) for size in progress(sizes, "passes")])


def predict(model: Model, texts: Texts, s: Settings) -> Tensor:
    """Probabilities [N, C] with dropout off."""
    return passes(model, texts, 1, exact(s, posterior="softmax", acq="random"))[0].cpu()


def exact(s: Settings, **changes: Any) -> Settings:
    """Training and testing run in float32 on the `torch` back end, whatever runs the Monte Carlo passes."""
    return replace(s, backend="torch", precision="float32", **changes)


# ==== 4. Acquisition (§3.5) =================================================================================


def shannon(probs: Tensor) -> Tensor:
    return torch.special.entr(probs).sum(-1)  # in nats, with 0 log 0 = 0


def uniform(probs_TNC: Tensor) -> Tensor:  # §4.3.1
    return torch.rand(probs_TNC.shape[1]).to(probs_TNC)


def least_confidence(probs_TNC: Tensor) -> Tensor:  # eq. 3.57
    return 1 - probs_TNC.mean(0).amax(-1)


def variation_ratio(probs_TNC: Tensor) -> Tensor:  # §3.6.2, where it is called "least confident"
    votes_NC = F.one_hot(probs_TNC.argmax(-1), probs_TNC.shape[-1]).sum(0)
    return 1 - votes_NC.amax(-1).to(probs_TNC) / len(probs_TNC)


def entropy(probs_TNC: Tensor) -> Tensor:  # eq. 3.60
    return shannon(probs_TNC.mean(0))


def bald(probs_TNC: Tensor) -> Tensor:  # eq. 3.61; only rounding can make it negative
    return (entropy(probs_TNC) - shannon(probs_TNC).mean(0)).clamp(min=0)


def mean_std(probs_TNC: Tensor) -> Tensor:  # van Niekerk 2021
    return probs_TNC.std(0, correction=0).mean(-1)


def margin(probs_TNC: Tensor) -> Tensor:  # Scheffer et al. 2001
    first_N, second_N = probs_TNC.mean(0).topk(2).values.T
    return 1 - (first_N - second_N)


class Acquisition(NamedTuple):
    score: Callable[[Tensor], Tensor]
    least_passes: int  # 2 for a measure of disagreement; 0 if the model is not consulted


ACQUISITIONS = {
    "random": Acquisition(uniform, 0),
    "least-confidence": Acquisition(least_confidence, 1),
    "variation-ratio": Acquisition(variation_ratio, 2),
    "entropy": Acquisition(entropy, 1),
    "bald": Acquisition(bald, 2),
    "mean-std": Acquisition(mean_std, 2),
    "margin": Acquisition(margin, 1),
}


def acquire(name: str, probs: Any) -> Tensor:
    """Score N texts from their class probabilities in T passes, `probs[T, N, C]`. Higher is queried first.

    Takes a tensor, an array or nested lists, and returns float64 `scores[N]`; entropies are in nats.
    Raises ValueError for an unknown name, for too few passes, and for anything but probabilities.
    """
    require(name in ACQUISITIONS, f"acquisition {name!r} is unknown: choose from {', '.join(ACQUISITIONS)}")
    probs_TNC, (score, least) = torch.as_tensor(probs, dtype=torch.float64), ACQUISITIONS[name]
    shape = list(probs_TNC.shape)
    require(len(shape) == 3 and shape[2] > 1, f"probs is {shape}: give [passes, texts, 2 or more classes]")
    require(shape[0] >= least, f"{name} cannot be scored from {shape[0]} pass(es): give {least} or more")
    valid = (probs_TNC >= 0).all() and ((probs_TNC.sum(-1) - 1).abs() < 0.02).all()
    require(valid, "probs must be non-negative and sum to 1 over the classes: apply softmax to logits")
    return score(probs_TNC)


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


def fit(model: Model, texts: Texts, labels_N: Tensor, s: Settings, share: float = 1) -> Model:
    """Train a copy of the model by eq. 3.56: a draw of the masks for each minibatch, and L2 for the KL term."""
    s, labels_N = exact(s), labels_N.to(s.device)
    steps = math.ceil(share * (s.epochs * math.ceil(len(texts) / s.batch) or s.steps))
    used_U, texts = texts.compact()  # other rows of the table get no gradient, so they are left out
    weights = {name: w.clone().requires_grad_() for name, w in model.items() if name != "table"}
    weights["table"] = model["table"][used_U].requires_grad_(s.tune_vectors)
    trained = [w for w in weights.values() if w.requires_grad]
    decayed = [weights[name] for name in ("lstm", "hidden", "head") if name in weights]
    adam = torch.optim.Adam(trained, s.lr, fused=True)
    for step, rows in zip(progress(range(steps), "train"), minibatches(texts.lengths_N, s), strict=False):
        logits_NC = forward(draw(weights, 1, s), texts[rows], s)[0]
        loss = F.cross_entropy(logits_NC, labels_N[rows]) + s.l2 / 2 * sum(w.square().sum() for w in decayed)
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, s.clip)
        adam.param_groups[0]["lr"] = s.lr * (min(1, 2 * (1 - step / steps)) if s.anneal else 1)
        adam.step()
    require(all(w.isfinite().all() for w in trained), f"training diverged at --lr {s.lr}: lower it")
    if s.tune_vectors:
        model = model | {"table": model["table"].index_copy(0, used_U, weights["table"].detach())}
    return model | {name: w.detach() for name, w in weights.items() if name != "table"}


# ==== 6. Loop (§3.6, §4.3.6) ================================================================================

Labels = dict[int, int]  # a class for each row id, in the order of asking


class Task(NamedTuple):
    """All that the loop knows. It holds no label: those come from the oracle alone."""

    texts: Texts
    pool: list[int]  # the rows that may be queried
    classes: int
    vectors: Model


class Round(NamedTuple):
    number: int
    model: Model
    labels: Labels  # every answer so far
    queried: list[int]  # the rows labelled for this round
    guesses: Labels  # CEAL's pseudo-labels, which this round's training alone has seen
    seconds: dict[str, float]


@contextmanager
def stream(*key: object) -> Iterator[None]:
    """Inside, all randomness follows from the key: (seed, round, purpose). That pairs runs and resumes them."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(digest(key)[:15], 16))
        yield


def start_set(pool: list[int], truth: Tensor, s: Settings) -> list[int]:
    """Random rows of the pool, with the first of each class moved to the front."""
    with stream(s.seed, 0, "start"):
        rows = [pool[index] for index in torch.randperm(len(pool)).tolist()]
    firsts: dict[int, int] = {}
    for row, label in zip(rows, truth[rows].tolist(), strict=True):
        firsts.setdefault(label, row)
    return list(dict.fromkeys([*firsts.values(), *rows]))[: s.init]


def ceal_threshold(t: int, s: Settings) -> float:
    """Eq. 3.62, which takes dr * t from the threshold in each round t, unrolled."""
    return s.ceal_delta - s.ceal_decay * t * (t + 1) / 2


def choose(task: Task, last: Round, s: Settings) -> tuple[list[int], Labels]:
    """Sample the unlabelled pool, and return the best Q rows and CEAL's pseudo-labels (§3.5.1)."""
    free_N = torch.tensor([row for row in task.pool if row not in last.labels])
    with stream(s.seed, last.number, "sample"):
        rows_N = free_N[torch.randperm(len(free_N))[: s.pool_sample]]
    with stream(s.seed, last.number, "score"):
        if s.races:
            return rows_N[race(last.model, task.texts[rows_N], s)].tolist(), {}
        if ACQUISITIONS[s.acq].least_passes == 0 and s.loop != "ceal":
            return rows_N[: s.query].tolist(), {}  # the sample is already in random order
        probs_TNC = passes(last.model, task.texts[rows_N], s.sets, s).cpu()
        chosen = best(acquire(s.acq, probs_TNC), s.query)
    if s.loop != "ceal":
        return rows_N[chosen].tolist(), {}
    sure_N = acquire(s.ceal_score, probs_TNC) / math.log(2) < ceal_threshold(last.number, s)
    sure_N[chosen] = False
    guesses = zip(rows_N[sure_N].tolist(), probs_TNC.mean(0).argmax(-1)[sure_N].tolist(), strict=True)
    return rows_N[chosen].tolist(), dict(guesses)


def learn(
    task: Task, start: list[int], oracle: Callable[[list[int]], list[int]], s: Settings, last: Round | None = None
) -> Iterator[Round]:
    """Choose, ask, train. Goes on from `last` if given, until the rounds or the pool are used up."""
    while last is None or (last.number < s.rounds and len(last.labels) < len(task.pool)):
        began, number = time.perf_counter(), last.number + 1 if last else 0
        queried, guesses = choose(task, last, s) if last else (start, {})
        seconds = {"score": time.perf_counter() - began}
        labels = (last.labels if last else {}) | dict(zip(queried, oracle(queried), strict=True))
        began, taught = time.perf_counter(), labels | guesses
        texts, labels_N = task.texts[list(taught)], torch.tensor(list(taught.values()))
        with stream(s.seed, number, "train"):
            if last and s.loop == "continuous":  # App. B.2
                model = fit(last.model, texts, labels_N, s, s.later_share)
            else:
                model = fit(new_model(task.vectors, task.classes, s), texts, labels_N, s)
        last = Round(number, model, labels, queried, guesses, seconds | {"train": time.perf_counter() - began})
        yield last


# ==== 7. What `fast` adds ===================================================================================


def race(model: Model, texts: Texts, s: Settings) -> Tensor:
    """Positions of the best Q texts by successive halving: the passes double while the field shrinks."""
    alive_N, done = torch.arange(len(texts)), min(8, s.sets)
    probs_TNC = passes(model, texts, done, s).cpu()
    while done < s.sets:
        # Scores from fewer passes are noisier, so more texts stay in; the field is Q when the passes are T.
        ahead = best(acquire(s.acq, probs_TNC), math.ceil(s.query * (3 * s.sets / done - 2)))
        alive_N, more = alive_N[ahead], min(done, s.sets - done)
        probs_TNC = torch.cat([probs_TNC[:, ahead], passes(model, texts[alive_N], more, s).cpu()])
        done += more
    return alive_N[best(acquire(s.acq, probs_TNC), s.query)]


def word_counts(texts: Texts, words: int) -> Tensor:
    """How often each word occurs in each text: sparse [N, V], on the host."""
    rows = torch.repeat_interleave(texts.lengths_N)
    at = (texts.starts_N - texts.lengths_N.cumsum(0) + texts.lengths_N)[rows] + torch.arange(len(rows))
    cells, counts = (rows * words + texts.words[at].cpu()).unique(return_counts=True)
    return sparse(torch.stack([cells // words, cells % words]), counts.float(), (len(texts), words))


def sparse(indices: Tensor, values: Tensor, size: Sequence[int]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, size, is_coalesced=True, check_invariants=False)


def tfidf(counts_NV: Tensor, idf_V: Tensor) -> Tensor:
    """Sparse rows of (1 + log count) * idf, each of length 1."""
    rows, words = counts_NV.indices()
    values = (1 + counts_NV.values().log()) * idf_V[words]
    norms_N = torch.zeros(len(counts_NV)).index_add(0, rows, values.square()).sqrt().clamp(min=1e-9)
    return sparse(counts_NV.indices(), values / norms_N[rows], counts_NV.shape)


def word_vectors(glove_VD: Tensor, pool: Texts, s: Settings) -> Model:
    """GloVe beside pool vectors: a truncated SVD of the pool's TF-IDF matrix, which needs no labels."""
    counts_NV = word_counts(pool, len(glove_VD))
    texts_V = counts_NV.indices()[1].bincount(minlength=len(glove_VD))
    known_V1 = glove_VD.any(1, keepdim=True)
    seen_UD = glove_VD[known_V1[:, 0] & (texts_V > 0)]
    if not s.tune_vectors and len(seen_UD) > 1:
        glove_VD = known_V1 * (glove_VD - seen_UD.mean(0)) / seen_UD.std(0).clamp(min=1e-6)
    if not s.pool_dims:
        return {"table": glove_VD}
    idf_V = (((1 + len(pool)) / (1 + texts_V)).log() + 1) * (texts_V > 1)
    with stream("pool vectors"):
        _, _, topics_VD = torch.svd_lowrank(tfidf(counts_NV, idf_V), min(s.pool_dims, *counts_NV.shape), niter=4)
    return {"table": torch.cat([glove_VD, 8 * F.normalize(topics_VD * (idf_V > 0)[:, None])], 1)}


# ==== 8. Data and vectors (§4.1) ============================================================================

Examples = list[tuple[str, str]]  # (text, class)
LETTER = r"[^\s!-/:-@\[-`{-~¡«»¿\u060c\u061f\u0964\u2010-\u205e\u3001\u3002]"  # \w would lose vowel marks
WORD = re.compile(rf"{LETTER}+(?=n't)|n't|'(?:s|re|ve|ll|d|m)\b|{LETTER}+|\S")  # "do", "n't", as GloVe has them
HTML_TAG = re.compile(r"</?[a-z][^<>]*>")
READ_ERRORS = (OSError, EOFError, KeyError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class Corpus(NamedTuple):
    """A parsed data set. A row id is a position in `labels_N`."""

    words: Tensor
    lengths_N: Tensor
    labels_N: Tensor
    vocabulary: list[str]
    classes: list[str]
    splits: dict[str, list[int]]  # the rows of "pool", "validation" and "test"
    glove_VD: Tensor  # zero where GloVe lacks the word

    def texts(self, device: str = "cpu") -> Texts:
        return Texts(self.words.to(device).long(), self.lengths_N.cumsum(0) - self.lengths_N, self.lengths_N)


def tokenise(text: str) -> list[str]:
    return WORD.findall(HTML_TAG.sub(" ", unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")))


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
CORPORA: dict[str, tuple[list[Source], int]] = {  # the files, and how many last rows are the publisher's test set
    "demo": ([], 0),
    "imdb": ([Source("https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
                     "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe", read_imdb, 50000)], 25000),
    "subj": ([Source("https://www.cs.cornell.edu/people/pabo/movie-review-data/rotten_imdb.tar.gz",
                     None, read_subj, 10000)], 0),
    "trec": ([Source(TREC_URL + "train_5500.label",
                     "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3", read_trec, 5452),
              Source(TREC_URL + "TREC_10.label",
                     "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e", read_trec, 500)], 500),
}  # fmt: skip


@contextmanager
def reading(path: Path, fix: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one line."""
    try:
        yield
    except (*READ_ERRORS, RuntimeError, pickle.UnpicklingError) as error:
        reason = str(error).partition("\n")[0][:200] or "it ends early"
        raise UserError(f"cannot read {path} ({reason}): {fix}") from error


@contextmanager
def replacing(path: Path) -> Iterator[io.BufferedWriter]:
    """Write a file whole or not at all: it takes its name only once it is on disk."""
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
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


def save(path: Path, content: object) -> None:
    buffer = io.BytesIO()  # given a file, torch would hide a full disk behind a RuntimeError
    torch.save(content, buffer)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def download(url: str, folder: Path) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            with tqdm(desc=Path(url).name, total=response.length, unit="B", unit_scale=True) as bar:
                while block := response.read(2**20):
                    bar.update(len(block))
                    yield block
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"cannot download {Path(url).name} ({error}): get {url} and put it in {folder}") from error


def fetch(source: Source, s: Settings) -> Path:
    """The source's file in the data folder, downloaded and checked if it is not there yet."""
    folder = Path(s.data_dir or os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser()
    path, checksum = folder / Path(source.url).name, hashlib.sha256()
    if not path.exists():
        with replacing(path) as file:
            for block in download(source.url, folder):
                checksum.update(block)
                file.write(block)
            file.flush()
            fix = f"try again, or get {source.url} and put it in {folder}"
            require(source.sha256 in (None, checksum.hexdigest()), f"{path.name} arrived cut off or wrong: {fix}")
            if source.sha256 is None:
                source.examples(Path(file.name))
    return path


def read_vectors(path: Path, ids: dict[str, int]) -> Tensor:
    """The vocabulary's rows of a GloVe text file, or of the 100d member of the publisher's zip."""
    source = zipfile.Path(path, "glove.6B.100d.txt") if path.suffix == ".zip" else path
    with source.open(encoding="utf-8-sig", newline="\n") as file:
        lines = ((number, line.rstrip()) for number, line in enumerate(file, 1) if line.strip())
        first = next(lines, (1, ""))
        width = first[1].count(" ")
        require(width > 1, "its first line is not a word and its vector")
        table_VD = np.zeros((len(ids), width), np.float32)
        for number, line in itertools.chain([first], lines):
            word, *values = line.rsplit(" ", width)  # a word may hold spaces
            require(len(values) == width, f"line {number} has {len(values)} numbers, not {width}")
            if word in ids:
                table_VD[ids[word]] = values
    require(np.isfinite(table_VD).all(), "it holds numbers that are not finite")
    require(table_VD.any(), "it has none of the corpus's words")
    return torch.from_numpy(table_VD)


def split_rows(size: int, held_out: int) -> dict[str, list[int]]:
    """Table 4.1: the publisher's test set or else a tenth, then a tenth of the rest for validation."""
    rng = np.random.RandomState(0)  # numpy keeps this generator's output the same in every release
    rows = rng.permutation(size - held_out).tolist() + (size - held_out + rng.permutation(held_out)).tolist()
    train = size - (held_out or size // 10)
    return {"pool": rows[train // 10 : train], "validation": rows[: train // 10], "test": rows[train:]}


def parse(examples: Examples, held_out: int, glove: Path | None, max_words: int) -> Corpus:
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    texts = [[ids[word] for word in tokenise(text)[:max_words]] for text, _ in progress(examples, "parse")]
    words = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(texts), np.int32))
    classes = sorted({label for _, label in examples})
    labels_N, glove_VD = torch.tensor([classes.index(label) for _, label in examples]), torch.zeros(len(ids), 0)
    if glove:
        with reading(glove, f"give --vectors a GloVe text file, or replace it with {GLOVE.url}"):
            glove_VD = read_vectors(glove, ids)
    splits = split_rows(len(examples), held_out)
    return Corpus(words, torch.tensor(list(map(len, texts))), labels_N, list(ids), classes, splits, glove_VD)


def load_corpus(s: Settings) -> Corpus:
    """The parsed corpus, from the cache unless a source, a setting or the parser has changed."""
    sources, held_out = CORPORA[s.dataset]
    glove = None if s.vectors in ("glove", "none") else Path(s.vectors).expanduser()
    require(not glove or glove.is_file(), f"--vectors {glove} is not a file: give a GloVe text file or none")
    paths = [fetch(source, s) for source in sources]
    glove = fetch(GLOVE, s) if s.vectors == "glove" else glove
    if not sources:
        return parse(demo_examples(), held_out, glove, s.max_words)
    stamps = [(p.resolve(), p.stat().st_size, p.stat().st_ctime_ns) for p in (*paths, glove) if p]
    key = digest(stamps, s.max_words, __version__, WORD.pattern, HTML_TAG.pattern)
    cached = Path.home() / ".cache" / "dal" / "parsed" / f"{s.dataset}-{key[:16]}.pt"
    if not cached.exists():
        examples = [one for source, path in zip(sources, paths, strict=True) for one in source.examples(path)]
        save(cached, parse(examples, held_out, glove, s.max_words)._asdict())
    with reading(cached, "delete it; it is only a cache"):
        return Corpus(**torch.load(cached, weights_only=True))


def make_task(corpus: Corpus, s: Settings) -> Task:
    pool = corpus.splits["pool"]
    vectors = word_vectors(corpus.glove_VD, corpus.texts()[pool], s)
    return Task(corpus.texts(s.device), pool, len(corpus.classes), {k: v.to(s.device) for k, v in vectors.items()})


# ==== 9. Run folders ========================================================================================

FORMAT = 1
Row = dict[str, Any]  # a line of rounds.jsonl


def digest(*parts: object) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part.numpy().tobytes() if isinstance(part, Tensor) else repr(part).encode())
    return checksum.hexdigest()


def run_folder(s: Settings, corpus: Corpus) -> Path:
    """Named after the data and every setting that can change a row; --rounds only says where to stop."""
    neutral = ("rounds", "out", "data_dir", "vectors")  # the vectors count by their values, not their path
    s = replace(s, device=s.device.partition(":")[0], race=s.races)
    changed = {f.name: getattr(s, f.name) for f in fields(s) if getattr(s, f.name) != f.default}
    settings = sorted(item for item in changed.items() if item[0] not in neutral)
    key = digest(settings, corpus.words, corpus.lengths_N, corpus.labels_N, corpus.glove_VD)
    method = "all-labels" if s.init >= len(corpus.splits["pool"]) else f"{s.loop}-{s.posterior}-{s.acq}"
    return Path(s.out).expanduser() / f"{s.dataset}-{s.preset}-{method}-seed{s.seed}-{key[:8]}"


@contextmanager
def open_run(folder: Path, s: Settings) -> Iterator[list[Row]]:
    """Hold the folder against other processes, and give the rows that it has so far."""
    config, log = folder / "config.json", folder / "rounds.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process: wait for it, or use another --out") from None
    with lock:
        with reading(folder, "restore the folder, or use another --out"):
            stored = json.loads(config.read_bytes()) if config.exists() else {"format": FORMAT, "rounds": -1}
            require(stored["format"] <= FORMAT, "a newer dal wrote it")
            rows = [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []
            require([row["round"] for row in rows] == list(range(len(rows))), "rounds.jsonl lacks a round")
        for stale in folder.glob("*.part"):
            stale.unlink()
        if s.rounds > stored["rounds"]:
            versions = dict(dal=__version__, python=platform.python_version(), torch=str(torch.__version__))
            about = dict(format=FORMAT, versions=versions | {"numpy": np.__version__}, hardware=hardware(s.device))
            with replacing(config) as file:
                file.write(json.dumps(asdict(s) | about, indent=1).encode())
        yield rows


def store(folder: Path, rows: list[Row], model: Model, task: Task) -> None:
    """The weights, then the row that refers to them, then the clean-up: a kill between any two is safe."""
    weights = folder / f"weights-{len(rows) - 1}.pt"
    save(weights, {name: w.cpu() for name, w in model.items() if w is not task.vectors.get(name)})
    with replacing(folder / "rounds.jsonl") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    for old in set(folder.glob("weights-*.pt")) - {weights}:
        old.unlink()


def restore(folder: Path, rows: list[Row], task: Task, truth: Tensor, s: Settings) -> Round:
    path, asked = folder / f"weights-{len(rows) - 1}.pt", [id_ for row in rows for id_ in row["queried"]]
    with reading(path, "restore it, or use another --out"):
        model = task.vectors | torch.load(path, s.device, weights_only=True)
    return Round(len(rows) - 1, model, dict(zip(asked, truth[asked].tolist(), strict=True)), [], {}, {})


def last_round(pool: int, s: Settings) -> int:
    return min(s.rounds, math.ceil(max(0, pool - s.init) / s.query))


def measure(done: Round, task: Task, corpus: Corpus, s: Settings) -> Row:
    """Test a round's model, and describe the round."""
    began, truth, rows = time.perf_counter(), corpus.labels_N, corpus.splits[s.split]
    if s.test_sample and done.number < last_round(len(task.pool), s):
        rows = rows[: s.test_sample]
    correct = int((predict(done.model, task.texts[rows], s).argmax(-1) == truth[rows]).sum())
    seconds = {name: round(t, 3) for name, t in (done.seconds | {"test": time.perf_counter() - began}).items()}
    row: Row = dict(round=done.number, labels=len(done.labels), accuracy=correct / len(rows), tested=len(rows))
    if s.loop == "ceal":
        right = [guess == int(truth[id_]) for id_, guess in done.guesses.items()]
        row |= dict(pseudo_labels=len(right), pseudo_accuracy=sum(right) / len(right) if right else None)
    return row | dict(seconds=seconds, queried=done.queried)


def simulate(folder: Path, rows: list[Row], task: Task, corpus: Corpus, s: Settings) -> Iterator[Row]:
    """The rows still missing from a run whose oracle is the corpus's own labels, each stored as it comes."""
    truth = corpus.labels_N
    if len(rows) <= last_round(len(task.pool), s):
        last = restore(folder, rows, task, truth, s) if rows else None
        for done in learn(task, start_set(task.pool, truth, s), lambda asked: truth[asked].tolist(), s, last):
            rows.append(measure(done, task, corpus, s))
            store(folder, rows, done.model, task)
            yield rows[-1]


# ==== 10. Fast back ends ====================================================================================

# The largest difference from `reference` that a back end's read-out may show, in each precision.
TOLERANCE = {"float32": 1e-5, "float16": 5e-3, "bfloat16": 5e-2}
TILE = {"cpu": (256, 48), "cuda": (4096, 200)}  # at most this many texts and steps in a call of torch.lstm
BLOCKS = dict(TEXTS=128, UNITS=32, DEPTH=32, num_warps=8, num_stages=3)  # the kernel's; `bench.py` sweeps them


class Reduced(NamedTuple):
    """T networks without their dropped inputs and units. Each is filled up to the widest with dropped ones,
    which change nothing because their mask is 0. From here on D and H are the reduced widths."""

    dims_TD: Tensor  # which elements of the word vector remain
    units_TH: Tensor  # which units remain
    lstm_TGHK: Tensor  # with the masks multiplied in
    bias_TGH: Tensor
    widths_T2: Tensor  # each network's own D and H, on the host


def pick(tensor: Tensor, axis: int, index_TI: Tensor) -> Tensor:
    """Select along an axis, with other indices for each pass."""
    shape = [index_TI.shape[1] if a == axis else size for a, size in enumerate(tensor.shape)]
    view = [size if a in (0, axis) else 1 for a, size in enumerate(shape)]
    return tensor.gather(axis, index_TI.view(view).expand(shape))


def reduce(nets: Nets) -> Reduced:
    """Remove what the masks drop, for all passes at once. A unit goes if neither state nor output keeps it."""
    device, kept = nets.word_TV.device, (nets.vector_TD > 0, nets.state_TH + nets.output_TH > 0)
    widths_T2 = torch.stack([keep.sum(1) for keep in kept], 1).clamp(min=1)
    widths_T2[:, 1] = (widths_T2[:, 1] + -widths_T2[:, 1] % 16).clamp(max=kept[1].shape[1])  # whole vectors
    dims_TD, units_TH = (
        keep.byte().argsort(descending=True, stable=True)[:, :widest].contiguous()
        for keep, widest in zip(kept, widths_T2.amax(0).tolist(), strict=True)
    )
    inputs_TK = torch.cat([dims_TD, nets.vector_TD.shape[1] + units_TH], 1)
    masks_TK = torch.cat([nets.vector_TD, nets.state_TH], 1).gather(1, inputs_TK)
    dims_TD, units_TH, inputs_TK, masks_TK = (
        tensor.to(device, non_blocking=True) for tensor in (dims_TD, units_TH, inputs_TK, masks_TK)
    )
    lstm_TGHK = pick(pick(nets.weights["lstm"], 2, units_TH), 3, inputs_TK) * masks_TK[:, None, None]
    return Reduced(dims_TD, units_TH, lstm_TGHK, pick(nets.weights["lstm_bias"], 2, units_TH), widths_T2)


def widen(read_TNRH: Tensor, small: Reduced, s: Settings) -> Tensor:
    """Put the remaining units' read-outs back in their places. Removed units read 0."""
    wide = read_TNRH.new_zeros(*read_TNRH.shape[:3], s.units)
    return wide.scatter_(3, small.units_TH[:, None, None].expand_as(read_TNRH), read_TNRH)


def tiles(texts: Texts, steps: int) -> list[tuple[Tensor, Tensor]]:
    """Cut texts, longest first, into slices of time. A slice holds only the texts that are still running."""
    ids_LN, real_LN = texts.padded()
    running = {at: int((texts.lengths_N.clamp(min=1) > at).sum()) for at in range(0, len(ids_LN), steps)}
    return [(ids_LN[at : at + steps, :n], real_LN[at : at + steps, :n]) for at, n in running.items()]


def run_lstm(table_UD: Tensor, weights: Sequence[Tensor], bucket: list[tuple[Tensor, Tensor]], s: Settings) -> Tensor:
    """One ordinary LSTM over one bucket's slices, carrying the state from each to the next: [N, R, H]."""
    size, units = bucket[0][0].shape[1], weights[1].shape[1]
    state = [table_UD.new_zeros(1, size, units)] * 2
    last, top, total = (table_UD.new_zeros(size, units, dtype=torch.float32) for _ in range(3))
    for ids_LN, real_LN in bucket:
        x_LND, n = F.embedding(ids_LN, table_UD), ids_LN.shape[1]
        state = [part[:, :n] for part in state]
        h_LNH, *state = torch.lstm(x_LND, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
        if s.readout == "pooled":
            h_LNH = h_LNH * real_LN[..., None]
            top = torch.cat([top[:n].maximum(h_LNH.amax(0)), top[n:]])
            total = torch.cat([total[:n] + h_LNH.sum(0), total[n:]])
        else:
            ends_1NH = (real_LN.sum(0) - 1).clamp(min=0)[None, :, None].expand(1, n, units)
            last = torch.cat([h_LNH.gather(0, ends_1NH)[0] * real_LN[0, :, None], last[n:]])
    if s.readout == "pooled":
        lengths_N = sum(F.pad(real_LN.sum(0), (0, size - real_LN.shape[1])) for _, real_LN in bucket)
        return torch.stack([top, total / lengths_N.clamp(min=1)[:, None]], 1)
    return last[:, None]


def vendor(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """The `torch` back end: oneDNN's or cuDNN's LSTM on each reduced network. Texts come longest first."""
    small, dtype, kind = reduce(nets), getattr(torch, s.precision), s.device.partition(":")[0]
    used_U, texts = texts.compact()
    table_UD, widest = nets.weights["table"].index_select(0, used_U), small.dims_TD.shape[1]
    size, steps = TILE[kind]
    size = max(1, min(size, MEMORY[kind] // 4 // (steps * 8 * dtype.itemsize * sum(small.lstm_TGHK.shape[2:]))))
    buckets = [tiles(texts[at : at + size], steps) for at in range(0, len(texts), size)]
    reads = []
    for t, (dims, units) in enumerate(small.widths_T2.tolist()):
        vectors_UD = (table_UD.index_select(1, small.dims_TD[t, :dims]) * nets.word_TV[t, used_U, None]).to(dtype)
        lstm_GHK, bias_GH = small.lstm_TGHK[t, :, :units], small.bias_TGH[t, :, :units]
        parts = lstm_GHK[..., :dims], lstm_GHK[..., widest : widest + units], bias_GH, torch.zeros_like(bias_GH)
        flat = torch.cat([part.flatten() for part in parts]).to(dtype)  # cuDNN wants views of one buffer
        views = flat.split([part.numel() for part in parts])
        weights = [view.view(-1, *part.shape[2:]) for view, part in zip(views, parts, strict=True)]
        read_NRH = torch.cat([run_lstm(vectors_UD, weights, bucket, s) for bucket in buckets])
        reads.append(F.pad(read_NRH, (0, small.units_TH.shape[1] - units)))
    return widen(torch.stack(reads), small, s)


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
    longest, width = tl.max(length), tl.load(widths + t)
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
                tl.store(read, tl.maximum(tl.load(read), h), real[:, None])
                tl.store(read + H, tl.load(read + H) + h / tl.maximum(length, 1)[:, None], real[:, None])
            else:
                tl.store(read, h, (step == length - 1)[:, None])
            chunk += 1
        step += 1


@cache
def jitted_kernel() -> Any:
    return triton.jit(lstm_kernel, do_not_specialize=["texts", "vocabulary", "table_width"])


def kernel_arguments(nets: Nets, small: Reduced, texts: Texts, s: Settings) -> dict[str, Any]:
    """Pack the reduced networks into whole blocks, and make the kernel's scratch memory."""
    table_VD, dtype, pooled = nets.weights["table"], getattr(torch, s.precision), s.readout == "pooled"
    (count, dims), units, chunk = small.dims_TD.shape, small.units_TH.shape[1], BLOCKS["UNITS"]
    D, H = dims + -dims % BLOCKS["DEPTH"], units + -units % max(chunk, BLOCKS["DEPTH"])
    from_x, from_h = small.lstm_TGHK.to(dtype).split([dims, units], 3)
    lstm_TGHK = torch.cat([F.pad(from_x, (0, D - dims)), F.pad(from_h, (0, H - units))], 3)

    def chunked(weights_TGHK: Tensor) -> Tensor:
        padded = F.pad(weights_TGHK, (0, 0, 0, H - units))
        return padded.unflatten(2, (-1, chunk)).transpose(1, 2).contiguous()

    def sent(host: Tensor, kind: torch.dtype) -> Tensor:
        return host.to(kind).contiguous().to(table_VD.device, non_blocking=True)

    slots, zeros = len(texts) + -len(texts) % BLOCKS["TEXTS"], partial(table_VD.new_zeros)
    return BLOCKS | dict(
        words=texts.words, starts=sent(texts.starts_N, torch.int64), lengths=sent(texts.lengths_N, torch.int32),
        table=table_VD.contiguous(), word_masks=nets.word_TV, dims=F.pad(small.dims_TD.int(), (0, D - dims)),
        widths=sent(small.widths_T2[:, 1], torch.int32), lstm=chunked(lstm_TGHK),
        bias=chunked(small.bias_TGH[..., None]), inputs=zeros(count, slots, 2, D + H, dtype=dtype),
        cells=zeros(count, slots, H), reads=zeros(count, slots, 1 + pooled, H),
        texts=len(texts), vocabulary=len(table_VD), table_width=table_VD.shape[1], D=D, H=H, POOLED=int(pooled),
        DOT="tf32x3" if dtype == torch.float32 else "tf32",  # three tensor-core products give float32's accuracy
    )  # fmt: skip


def fused(nets: Nets, texts: Texts, s: Settings) -> Tensor:
    """The `triton` back end: all passes over all texts in one launch."""
    small = reduce(nets)
    arguments = kernel_arguments(nets, small, texts, s)
    count, slots, _, _ = arguments["reads"].shape
    jitted_kernel()[(count * slots // BLOCKS["TEXTS"],)](**arguments)
    return widen(arguments["reads"][:, : len(texts), :, : small.units_TH.shape[1]], small, s)


BACKENDS: dict[str, Callable[[Nets, Texts, Settings], Tensor]] = {
    "reference": reference,
    "torch": vendor,
    "triton": fused,
}


@torch.no_grad()
def kernel_fault(texts: Texts, s: Settings, must_win: bool) -> str | None:
    """Try the kernel beside the `torch` back end on a small batch, and say what is wrong with it, if anything."""
    with stream("kernel check"):
        used_U, texts = texts[texts.lengths_N.argsort(descending=True)].compact()
        table_UD = torch.randn(len(used_U), 100 + s.pool_dims).to(s.device)
        nets = draw(new_model({"table": table_UD}, 2, s), min(s.sets, 16), s)

    def run(backend: Callable[[Nets, Texts, Settings], Tensor], s: Settings) -> tuple[Tensor, float]:
        backend(nets, texts, s).cpu()  # compiles and warms up
        began = time.perf_counter()
        return backend(nets, texts, s).cpu(), time.perf_counter() - began

    try:
        got, seconds = run(fused, s)
    except Exception as error:  # a missing module, compiler or driver each raise their own kind
        return f"failed to compile or launch ({type(error).__name__}: {' '.join(str(error).split())[-200:]})"
    error_size = float((got - vendor(nets, texts, exact(s)).cpu()).abs().max())
    if not error_size <= TOLERANCE[s.precision]:
        return f"differs from the torch back end by {error_size:.1e}"
    return "is slower than the torch back end here" if must_win and seconds > run(vendor, s)[1] else None


def settle_backend(texts: Texts, s: Settings) -> Settings:
    """Resolve `auto`. The kernel is used only after it has passed its check on this machine."""
    if s.backend == "triton" or (s.backend == "auto" and s.device != "cpu"):
        fault = kernel_fault(texts, s, must_win=s.backend == "auto")
        require(not fault or s.backend == "auto", f"the Triton kernel {fault}: use --backend torch")
        if not fault:
            return replace(s, backend="triton")
        print(f"The Triton kernel {fault}; using torch.", file=sys.stderr)
    return replace(s, backend="torch") if s.backend == "auto" else s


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
        require(s.backend != "triton" or interpreted, "--backend triton needs a CUDA device: use --backend torch")
        require(s.precision != "float16" or s.backend == "triton", "float16 needs CUDA: use --precision auto")
        native = torch.cpu._is_avx512_bf16_supported() and s.backend in ("auto", "torch")
        precision = "bfloat16" if native else "float32"
    else:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.allow_tf32 = False
        torch.cuda.set_device(torch.device(device).index or 0)
        precision = "float16"
    precision = precision if s.precision == "auto" else s.precision
    return replace(s, device=device, precision="float32" if s.backend == "reference" else precision)


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


# ==== 11. Command line ======================================================================================


def progress(items: Iterable[Any], what: str) -> Iterable[Any]:
    """A bar for work within a round. It shows only in a terminal, and only if the work takes a while."""
    return tqdm(items, what, leave=False, delay=2, disable=None)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def parse_arguments(argv: Sequence[str] | None) -> list[Settings]:
    """One Settings for each seed and acquisition. The flags are the fields of Settings."""
    parser = Parser(prog="dal", description="Choose the texts that are worth labelling.", allow_abbrev=False)
    about = "simulate: active learning, with the corpus's labels as the oracle; train: all labels at once"
    parser.add_argument("command", nargs="?", default="simulate", choices=("simulate", "train"), help=about)
    for spec in fields(Settings):
        kind, among = str(spec.type).split()[0], spec.metadata["among"]
        how: dict[str, Any] = dict(action=argparse.BooleanOptionalAction)
        if kind != "bool":
            how = dict(type={"int": int, "float": float, "str": str}[kind], choices=among and list(among()))
            how |= dict(nargs="+") if spec.name in ("acq", "seed") else {}
        fast, thesis = PRESETS["fast"].get(spec.name, spec.default), spec.default
        values = f" (fast: {fast}; thesis: {thesis})" if fast != thesis else f" (default: {thesis})"
        text = spec.metadata["help"] + ("" if thesis in ("", None) else values)
        parser.add_argument(flag(spec.name), dest=spec.name, default=argparse.SUPPRESS, help=text, **how)
    given = vars(parser.parse_args(argv))
    for name in ("acq", "init", "rounds", "loop") if given["command"] == "train" else ():
        require(name not in given, f"train uses all labels at once, so {flag(name)} has no meaning: leave it out")
    seeds, acqs = given.pop("seed", [Settings.seed]), [{"acq": acq} for acq in given.pop("acq", [])] or [{}]
    return list(dict.fromkeys(configure(**given, **acq, seed=seed) for seed in seeds for acq in acqs))


def introduction(s: Settings, corpus: Corpus) -> str:
    additions = {
        f"{s.pool_dims} pool-vector dimensions": s.pool_dims,
        "frozen, standardised word vectors": not s.tune_vectors,
        "a max and mean read-out": s.readout == "pooled",
        f"a hidden layer of {s.hidden}": s.hidden,
        "an annealed learning rate": s.anneal,
        "racing": s.race and s.loop != "ceal" and s.sets > 1,
    }
    sizes = {name: len(rows) for name, rows in corpus.splits.items()}
    part = f" (a fixed {s.test_sample:,} of it before the last round)"
    return (
        f"preset {s.preset}, device {s.device} ({hardware(s.device)}), back end {s.backend} in {s.precision}\n"
        f"added to the thesis's model: {', '.join(name for name, on in additions.items() if on) or 'nothing'}\n"
        f"{s.dataset}{' (synthetic)' * (s.dataset == 'demo')}: {len(corpus.classes)} classes; "
        + ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        + f" texts; accuracy is on the {s.split} set{part * (s.rounds > 0 < s.test_sample < sizes[s.split])}"
    )


def round_line(row: Row, s: Settings) -> str:
    line = f"{s.acq} seed {s.seed}  round {row['round']:3}  labels {row['labels']:5}  accuracy {row['accuracy']:.4f}"
    if row.get("pseudo_labels"):
        line += f"  pseudo-labels {row['pseudo_labels']} ({row['pseudo_accuracy']:.1%} right)"
    return f"{line}  {sum(row['seconds'].values()):.1f} s"


def summary(results: dict[Settings, list[Row]]) -> str:
    """Mean ± standard deviation over seeds. The gain over random is paired by seed."""

    def spread(values: np.ndarray, sign: str = "") -> str:
        return f"{values.mean():{sign}.4f}" + (f" ± {values.std(ddof=1):.4f}" if len(values) > 1 else "")

    curves: dict[str, list[list[float]]] = defaultdict(list)
    for s, rows in results.items():
        curves[s.acq].append([row["accuracy"] for row in rows])
    title = f"{s.dataset}{' (synthetic)' * (s.dataset == 'demo')}, {len(curves[s.acq])} seed(s)"
    table = [[title, f"at {rows[-1]['labels']:,} labels", "over the curve"]]
    for acq, curve in curves.items():
        table.append([acq, spread(np.array(curve)[:, -1]), spread(np.mean(curve, 1))])
        if "random" in curves and acq != "random":
            table[-1].append(spread(np.mean(curve, 1) - np.mean(curves["random"], 1), "+") + " against random")
    return "\n".join("".join(cell.ljust(30 if n == 0 else 20) for n, cell in enumerate(line)).rstrip() for line in table)


def run_all(runs: list[Settings]) -> None:
    """The runs differ only in acquisition and seed, so they share the data and the word vectors."""
    s = settle_device(runs[0])
    corpus = load_corpus(s)
    s = settle_backend(corpus.texts(s.device)[corpus.splits["pool"][:256]], s)
    runs = [replace(s, acq=run.acq, seed=run.seed) for run in runs]
    folders = {run: run_folder(run, corpus) for run in runs}
    with ExitStack() as stack:
        logs = {run: stack.enter_context(open_run(folder, run)) for run, folder in folders.items()}
        print(introduction(s, corpus), flush=True)
        task, length = make_task(corpus, s), last_round(len(corpus.splits["pool"]), s) + 1
        left = sum(max(0, length - len(rows)) for rows in logs.values())
        bar = stack.enter_context(tqdm(total=left, desc="rounds", unit="round", leave=False))
        for run, rows in logs.items():
            for row in rows[:length]:
                bar.write(round_line(row, run) + "  (stored)")
            for row in simulate(folders[run], rows, task, corpus, run):
                bar.update()
                bar.write(round_line(row, run))
                sys.stdout.flush()
    print(f"\n{summary({run: rows[:length] for run, rows in logs.items()})}\nRun folders are in {s.out}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (default: the program's arguments), and return the exit status."""
    try:
        run_all(parse_arguments(argv))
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
