"""Deep active learning for text: choose the texts that are worth labelling.

A variational LSTM over GloVe, Monte Carlo dropout for its uncertainty, and the loop of Moura 2018, "Deep
Active Learning using Monte Carlo Dropout". Equation (eq.), section (§) and table numbers are that thesis's.

    python dal.py --acq random bald                            a synthetic demo; no download
    python dal.py --dataset imdb --acq bald                    our tuned preset, `fast`
    python dal.py --dataset imdb --acq bald --preset thesis    the thesis's protocol

Read from the top, and stop after any part: none uses a name from a later one.

    Part 1  The thesis                 all that `--preset thesis` computes
    Part 2  The default preset         all that `fast` adds; to audit the second command, read up to here
    Part 3  The same passes, faster    a C kernel for CPUs; a Triton kernel, not yet run on a GPU
    Part 4  Other papers               other posteriors, acquisitions and loops
    Part 5  Experiments                presets, downloads, a plain command

This file runs by itself. The packages dal_runs and dal_text, if they are there, add resuming, stored models,
further metrics, your own acquisitions, models and files, other protocols, parallel runs and the search.

Later parts plug into three seams:

    labels --learner--> model --back end--> probs_TNC --selection--> Q rows --oracle--> labels

A tensor's name ends in its axes:
    T passes    N texts    L words of a text    C classes    V vocabulary    U words in use
    D width of a word vector    H units    G the four gates    K = D + H    R read-outs (1 in Part 1)
"""

from __future__ import annotations

import hashlib
import itertools
import math
import re
import sys
import tarfile
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# ==== Part 1. The thesis ====================================================================================


def setting(default: Any, text: str, low: float = 0, below: float = 2**31) -> Any:
    """A setting with its help text. Part 5 makes it a flag, and refuses a number outside [low, below)."""
    return field(default=default, metadata={"help": text, "low": low, "below": below})


@dataclass(frozen=True)
class Thesis:  # §4.3, Tables 5.4 and 5.8; `lr` and `clip` are from the author's code
    """The settings of the thesis."""

    acq: str = setting("bald", "the acquisition, which scores texts")
    loop: str = setting("retrain", "what a round trains")  # or ceal, or continuous
    posterior: str = setting("dropout", "where the passes come from")  # or softmax: one pass, no dropout
    seed: int = setting(0, "methods with one seed share their start")
    init: int = setting(10, "labels in the random start set", low=1)
    rounds: int = setting(100, "queries after the start set")
    query: int = setting(10, "texts labelled in a round, Q", low=1)
    pool_sample: int = setting(2000, "unlabelled texts scored in a round", low=1)
    passes: int = setting(100, "Monte Carlo passes, T", low=1, below=100_001)
    ceal_delta: float = setting(0.005, "CEAL's first threshold, in bits")
    ceal_decay: float = setting(1e-6, "CEAL's dr")

    max_words: int = setting(600, "words of each text that the LSTM reads", low=1, below=10_001)
    units: int = setting(285, "width of the LSTM", low=1, below=1025)
    hidden: int = setting(0, "width of a hidden layer in the head; 0 for none", below=8193)
    drop_word: float = setting(0.5, "drop rate of word types (rows of the embedding matrix)", below=1)
    drop_vector: float = setting(0.5, "drop rate of a word vector's elements", below=1)
    drop_state: float = setting(0.5, "drop rate of the recurrent state", below=1)
    drop_output: float | None = setting(None, "gives the output its own mask, not the state's", below=1)

    epochs: int = setting(150, "epochs of a training")
    later_share: float = setting(1 / 3, "length of a training that goes on from kept weights", low=1e-3)
    batch: int = setting(64, "texts in a minibatch", low=1)
    lr: float = setting(0.001, "Adam's learning rate", low=1e-12)
    l2: float = setting(0.00031, "the loss gains l2 / 2 times the squared weights of the LSTM and the head")
    clip: float = setting(5.0, "largest gradient norm", low=1e-12)


PROTOCOLS = {"imdb": dict(init=225), "subj": dict(rounds=400, max_words=20)}  # §4.1.2, §4.3.2, §5.3.7
HELD_OUT = {"imdb": 25000}  # the publisher's test set, for `parse`: that many last examples


def digest(*parts: object) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part.numpy().tobytes() if isinstance(part, Tensor) else ascii(part).encode())
    return checksum.hexdigest()


@contextmanager
def stream(*key: object) -> Iterator[None]:
    """Seed torch from a key, such as (seed, round, purpose), for the length of the block.

    So methods with one seed make the same draws, and a round draws the same whatever ran before it.
    """
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(int(digest(key)[:15], 16))
        yield


def shuffled(rows: list[int], *key: object) -> list[int]:
    with stream(*key):
        return torch.tensor(rows)[torch.randperm(len(rows))].tolist()


def send(host: Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for it. Word ids, labels and small masks start on the host."""
    return host.contiguous().pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host


# ---- IMDB, Subj and GloVe (§4.1)

Examples = list[tuple[str, str]]  # (text, class)
Labels = dict[int, str | None]  # the oracle's class for a row, in the order of asking; None if it passed
LETTER = r"[^\s!-/:-@\[-`{-~¡«»¿\u060c\u061f\u0964\u2010-\u205e\u3001\u3002]"  # no space or punctuation
WORD = re.compile(rf"{LETTER}+(?=n't)|n't|'(?:s|re|ve|ll|d|m)\b|{LETTER}+|\S")  # GloVe has "do" and "n't"
HTML_TAG = re.compile(r"</?[a-z][^<>]*>")


def tokenise(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    return WORD.findall(HTML_TAG.sub(" ", text))


def tar_members(path: Path, pattern: str) -> list[tuple[re.Match[str], bytes]]:
    """The files whose names match, sorted by name."""
    found = []
    with tarfile.open(path, "r:gz") as tar:
        for member in tar:
            if (name := re.search(pattern, member.name)) and (file := tar.extractfile(member)):
                found.append((name, file.read()))
    return sorted(found, key=lambda pair: pair[0].string)


def read_imdb(path: Path) -> Examples:
    """The 25,000 training reviews, then the 25,000 test reviews."""
    files = tar_members(path, r"aclImdb/(train|test)/(pos|neg)/\d[^/]*\.txt$")
    return [(text.decode(), name[2]) for part in ("train", "test") for name, text in files if name[1] == part]


def read_subj(path: Path) -> Examples:
    kinds = {"plot": "objective", "quote": "subjective"}
    files = tar_members(path, r"\b(plot|quote)\.tok\.gt9\.5000$")
    return [(line.decode("latin-1"), kinds[name[1]]) for name, text in files for line in text.splitlines()]


def split_rows(size: int, held_out: int) -> dict[str, list[int]]:
    """Table 4.1. The test set is the last `held_out` rows, or a tenth. A tenth of the rest validates."""
    rng = np.random.RandomState(0)
    rows = rng.permutation(size - held_out).tolist()
    rows += (size - held_out + rng.permutation(held_out)).tolist()
    train = size - (held_out or size // 10)
    return {"pool": rows[train // 10 : train], "validation": rows[: train // 10], "test": rows[train:]}


@dataclass(frozen=True)
class Texts:
    """N texts as stretches of one long row of word ids."""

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
        return self.words[(self.starts_N + steps_L1) * real_LN], real_LN


class Corpus(NamedTuple):
    """A parsed data set. A row is a position in `labels`."""

    words: Tensor
    lengths_N: Tensor
    vocabulary: list[str]
    labels: list[str]  # the true class of every row, which only the oracle, start set and tests may read
    splits: dict[str, list[int]]  # the rows of "pool", "validation" and "test"

    def texts(self) -> Texts:
        return Texts.of(self.words, self.lengths_N)

    def oracle(self, rows: list[int]) -> Labels:
        return {row: self.labels[row] for row in rows}


def parse(examples: Examples, max_words: int | None, held_out: int = 0, split: Any = tokenise) -> Corpus:
    """Number the words and split the rows. `split` cuts a text into words; the thesis's is `tokenise`."""
    ids: dict[str, int] = defaultdict(itertools.count().__next__)  # a new word gets the next number
    texts = [[ids[word] for word in split(text)[:max_words]] for text, _ in examples]
    words = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(texts), np.int32))
    lengths_N = torch.tensor([len(text) for text in texts])
    truth = [sys.intern(label) for _, label in examples]
    return Corpus(words, lengths_N, list(ids), truth, split_rows(len(examples), held_out))


class Glove(NamedTuple):
    words: list[str]
    table_VD: Tensor

    def look_up(self, words: list[str]) -> Tensor:
        """A vector for each word; zero where GloVe has none."""
        rows = {word: row for row, word in enumerate(self.words)}
        return F.pad(self.table_VD, (0, 0, 0, 1))[[rows.get(word, -1) for word in words]]


def read_glove(lines: Iterable[str]) -> Glove:
    words, vectors, width = [], [], 0
    for line in filter(None, map(str.rstrip, lines)):
        width = width or line.count(" ")
        word, *values = line.rsplit(" ", width)  # a word may hold spaces
        words.append(word)
        vectors.append(np.array(values, np.float32))
    return Glove(words, torch.from_numpy(np.stack(vectors)))


# ---- The network (§3.4, §4.2.2)


@dataclass(frozen=True)
class Layer:
    weight: Tensor  # [T, outputs, inputs]; the LSTM's is [T, G, H, K]. T is 1 until networks are drawn
    bias: Tensor

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())


class Network(NamedTuple):
    table_VD: Tensor  # the word vectors
    lstm: Layer
    head: tuple[Layer, ...]  # the hidden layer, if any, and the output layer

    def layers(self) -> list[Layer]:
        return [self.lstm, *self.head]

    def each(self, change: Callable[[Tensor], Tensor]) -> Network:
        """A copy with `change` applied to every tensor of every layer."""
        lstm, *head = (type(layer)(*map(change, layer.tensors())) for layer in self.layers())
        return Network(self.table_VD, lstm, tuple(head))


def new_network(table_VD: Tensor, units: int, hidden: int, classes: int, reads: int = 1) -> Network:
    """Fresh weights. `reads` is R, the vectors that the head reads from the LSTM: here 1, its last state."""

    def glorot(*outputs: int, inputs: int) -> Layer:
        bound = math.sqrt(6 / (math.prod(outputs) + inputs))
        return Layer(torch.empty(1, *outputs, inputs).uniform_(-bound, bound), torch.zeros(1, *outputs))

    lstm = glorot(4, units, inputs=table_VD.shape[1] + units)
    lstm.bias[:, 1] = 1  # the gates are input, forget, cell and output; the forget gate starts open
    widths = [reads * units, hidden, classes] if hidden else [reads * units, classes]
    head = tuple(glorot(outputs, inputs=inputs) for inputs, outputs in itertools.pairwise(widths))
    return Network(table_VD, lstm, head).each(lambda tensor: send(tensor, table_VD.device))


class Nets(NamedTuple):
    """T networks, each with one set of masks for all texts. A mask is divided by its keep probability."""

    network: Network
    word_TV: Tensor
    vector_TD: Tensor
    state_TH: Tensor
    output_TH: Tensor


def draw(network: Network, count: int, s: Thesis, dropout: bool = True) -> Nets:
    """Eq. 3.55: `count` samples of the weights, as masks for the dropouts of Table 4.2.

    The table has four. As in the author's code, the output shares the state's mask, so that three masks are
    drawn, unless `drop_output` gives the output its own. With `dropout` off, every mask is all ones.
    """

    def mask(size: int, rate: float, device: torch.device | None = None) -> Tensor:
        keep = 1 - rate if dropout else 1.0
        return (torch.rand(count, size, device=device) < keep).float() / keep

    words, width = network.table_VD.shape
    word_TV = mask(words, s.drop_word, network.table_VD.device)
    vector_TD = mask(width, s.drop_vector)
    state_TH = mask(s.units, s.drop_state)
    output_TH = state_TH if s.drop_output is None else mask(s.units, s.drop_output)
    copies = network.each(lambda tensor: tensor.expand(count, *tensor.shape[1:]))
    return Nets(copies, word_TV, vector_TD, state_TH, output_TH)


def states(nets: Nets, texts: Texts) -> Iterator[tuple[Tensor, Tensor]]:
    """The variational LSTM (§3.4.2). Gives each step's h [T, N, H], and which texts are still running."""
    table_VD, lstm, _ = nets.network
    vector_T1D = send(nets.vector_TD[:, None], table_VD.device)
    state_T1H = send(nets.state_TH[:, None], table_VD.device)
    ids_LN, real_LN = (send(host, table_VD.device) for host in texts.padded())
    h = c = table_VD.new_zeros(len(state_T1H), len(texts), state_T1H.shape[2])
    for ids_N, real_N in zip(ids_LN, real_LN, strict=True):
        x = vector_T1D * nets.word_TV[:, ids_N, None] * table_VD[ids_N]  # the same masks at every step
        inputs_TNK = torch.cat([x, state_T1H * h], -1)
        gates_TGNH = torch.einsum("tghk,tnk->tgnh", lstm.weight, inputs_TNK) + lstm.bias[:, :, None]
        i, f, g, o = gates_TGNH.unbind(1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()  # eq. 3.47, 3.48, 3.50, 3.51
        h = o.sigmoid() * c.tanh()  # eq. 3.49, 3.52
        yield h, real_N[:, None]


def reference(nets: Nets, texts: Texts) -> Tensor:
    """The read-out [T, N, R, H]: h after each text's last word. Faster back ends are tested against it."""
    last_TNH = nets.word_TV.new_zeros(())
    for h, real_N1 in states(nets, texts):
        last_TNH = torch.where(real_N1, h, last_TNH)
    return last_TNH[:, :, None]


def head(nets: Nets, read_TNRH: Tensor) -> Tensor:
    """Logits [T, N, C]."""
    output_T11H = send(nets.output_TH[:, None, None], read_TNRH.device)
    features = (output_T11H * read_TNRH).flatten(2)
    *hidden, output = nets.network.head
    for layer in hidden:
        features = torch.baddbmm(layer.bias[:, None], features, layer.weight.mT).relu()
    return torch.baddbmm(output.bias[:, None], features, output.weight.mT)


# ---- Passes (§3.6.2) and training (§3.6.1)


class Backend:
    """What runs a model, here in the plainest way. Part 3's `Engine` does the same in less time."""

    def logits(self, nets: Nets, texts: Texts) -> Tensor:
        return head(nets, reference(nets, texts))

    def pass_logits(self, model: Lstm, texts: Texts, count: int) -> Tensor:
        return self.logits(model.posterior(count), texts)

    def fit(self, model: Lstm, texts: Texts, labels_N: Tensor, share: float) -> Network:
        return model.descend(texts, labels_N, share)


@dataclass(frozen=True)
class Lstm:
    """The thesis's model."""

    network: Network
    s: Thesis
    backend: Backend = Backend()

    def noisy(self, count: int) -> Nets:
        """`count` networks with dropout on."""
        return draw(self.network, count, self.s)

    def whole(self) -> Nets:
        """The network with dropout off."""
        return draw(self.network, len(self.network.lstm.weight), self.s, dropout=False)  # here T is 1

    def posterior(self, count: int) -> Nets:
        return self.whole() if self.s.posterior == "softmax" else self.noisy(count)

    @torch.no_grad()
    def passes(self, texts: Texts, count: int) -> Tensor:
        """Probabilities [T, N, C] from `count` Monte Carlo passes."""
        return self.backend.pass_logits(self, texts, count).softmax(-1).cpu()

    @torch.no_grad()
    def predict(self, texts: Texts) -> Tensor:
        """Probabilities [N, C] with dropout off."""
        return self.backend.logits(self.whole(), texts).softmax(-1).mean(0).cpu()

    def weights(self) -> list[Tensor]:
        """The tensors that training changes."""
        layers = self.network.layers()
        return [self.network.table_VD, *(tensor for layer in layers for tensor in layer.tensors())]

    def schedule(self, size: int, share: float) -> Iterable[float]:
        """The learning rate of each step of a training on `size` texts."""
        steps = self.s.epochs * math.ceil(size / self.s.batch)
        return [self.s.lr] * math.ceil(share * steps)

    def epoch(self, texts: Texts) -> list[Tensor]:
        """The positions of each minibatch's texts."""
        batches = torch.rand(len(texts)).argsort().split(self.s.batch)
        order = torch.randperm(len(batches))  # or the one short minibatch would always come last
        return [batches[at] for at in order]

    def loss(self, logits_NC: Tensor, labels_N: Tensor) -> Tensor:
        """Eq. 3.56's first term, as a mean over the minibatch (eq. 3.39, 3.40)."""
        return F.cross_entropy(logits_NC, labels_N)

    def penalty(self, size: int) -> Tensor:
        """Eq. 3.56's second term: L2 stands for the KL divergence (eq. 3.42).

        `size`, the number of training texts, is used only by Bayes by backprop in Part 4.
        """
        squares = [layer.weight.square().sum() for layer in self.network.layers()]
        return self.s.l2 / 2 * torch.stack(squares).sum()

    def backward(self, texts: Texts, labels_N: Tensor) -> None:
        """The gradient of a minibatch's loss.

        Eq. 3.56 draws masks for each text. As in the author's code, one draw serves the whole minibatch.
        """
        logits_NC = self.backend.logits(self.noisy(1), texts)[0]
        self.loss(logits_NC, send(labels_N, logits_NC.device)).backward()

    def descend(self, texts: Texts, labels_N: Tensor, share: float) -> Network:
        """A copy of the network after Adam's steps."""
        network = self.network.each(Tensor.clone)._replace(table_VD=self.network.table_VD.clone())
        copy = replace(self, network=network)
        weights = [weight.requires_grad_() for weight in copy.weights()]
        adam = torch.optim.Adam(weights, fused=True)
        batches = (rows for _ in itertools.count() for rows in copy.epoch(texts))
        for lr, rows in zip(copy.schedule(len(texts), share), batches, strict=False):
            adam.zero_grad()
            copy.backward(texts[rows], labels_N[rows])
            copy.penalty(len(texts)).backward()
            torch.nn.utils.clip_grad_norm_(weights, self.s.clip)
            adam.param_groups[0]["lr"] = lr
            adam.step()
        return network.each(Tensor.detach)._replace(table_VD=network.table_VD.detach())

    def fit(self, texts: Texts, labels_N: Tensor, share: float = 1) -> Self:
        """A trained copy. `share` is the length of the training, as a share of a full one."""
        return replace(self, network=self.backend.fit(self, texts, labels_N, share))


# ---- Acquisitions (§3.5): the highest score is queried first


def shannon(probs: Tensor) -> Tensor:
    return torch.special.entr(probs).sum(-1)  # in nats, with 0 log 0 = 0


def uniform(probs_TNC: Tensor) -> Tensor:  # §4.3.1
    return torch.rand(probs_TNC.shape[1]).to(probs_TNC)


def least_confidence(probs_TNC: Tensor) -> Tensor:  # eq. 3.57, on the mean of the passes
    return 1 - probs_TNC.mean(0).amax(-1)


def variation_ratio(probs_TNC: Tensor) -> Tensor:  # §3.5, §3.6.2: the thesis's "least confident", ALU_LC
    votes_NC = F.one_hot(probs_TNC.argmax(-1), probs_TNC.shape[-1]).sum(0)
    return 1 - votes_NC.amax(-1).to(probs_TNC) / len(probs_TNC)


def entropy(probs_TNC: Tensor) -> Tensor:  # eq. 3.60
    return shannon(probs_TNC.mean(0))


def bald(probs_TNC: Tensor) -> Tensor:  # eq. 3.61; only rounding can make it negative
    return (entropy(probs_TNC) - shannon(probs_TNC).mean(0)).clamp(min=0)


Score = Callable[[Tensor], Tensor]
ACQUISITIONS: dict[str, Callable[..., Tensor]] = {
    "random": uniform,
    "least-confidence": least_confidence,
    "variation-ratio": variation_ratio,
    "entropy": entropy,
    "bald": bald,
}


# ---- The loop (§3.6, §4.3.6)


class Model(Protocol):
    def passes(self, texts: Texts, count: int) -> Tensor: ...
    def predict(self, texts: Texts) -> Tensor: ...


class Lesson(NamedTuple):
    """The labelled texts that a learner trains on in one round."""

    number: int  # of the round
    rows: list[int]
    texts: Texts
    labels_N: Tensor  # positions in `classes`; for Part 2's LSTM, a row of C probabilities each
    classes: list[str]
    last: Any  # the model of the round before; None if there is none, or if it has other classes


class Round(NamedTuple):
    number: int
    model: Model
    classes: list[str]
    labels: Labels  # every answer so far
    queried: list[int]  # the rows labelled for this round
    guesses: Labels  # CEAL's pseudo-labels, which this round's training alone has seen


@dataclass
class Candidates:
    """What a selection is given: a sample of the unlabelled pool, in random order."""

    rows: list[int]
    texts: Texts
    last: Round
    passes: int

    @cached_property
    def probs_TNC(self) -> Tensor:
        return self.last.model.passes(self.texts, self.passes).double()


Learner = Callable[[Lesson], Model]
Selection = Callable[[Candidates, int], list[int]]
Method = tuple[Learner, Selection]
Oracle = Callable[[list[int]], Mapping[int, str | None]]


class Task(NamedTuple):
    """The texts to learn from. Their labels are not here: those come from the oracle alone."""

    texts: Texts
    pool: list[int]  # the rows that may be queried
    classes: list[str]  # those known beforehand; the oracle may name more
    table_VD: Tensor


def train(s: Thesis, fresh: Callable[[int], Lstm], lesson: Lesson) -> Lstm:
    """The thesis's learner: fresh weights each round, or the last round's (App. B.2)."""
    if s.loop == "continuous" and lesson.last:
        return lesson.last.fit(lesson.texts, lesson.labels_N, s.later_share)
    return fresh(len(lesson.classes)).fit(lesson.texts, lesson.labels_N)


def best(scores_N: Tensor, count: int) -> Tensor:
    """Positions of the highest scores. Ties keep the candidates' random order."""
    return scores_N.argsort(descending=True, stable=True)[:count]


def highest(s: Thesis, score: Score, candidates: Candidates, count: int) -> list[int]:
    """The thesis's selection (§4.3.3)."""
    if s.acq == "random":  # the sample is in random order
        return candidates.rows[:count]
    return [candidates.rows[at] for at in best(score(candidates.probs_TNC), count)]


def uncertainty_in_bits(probs_TNC: Tensor, s: Thesis) -> Tensor:
    uncertainty = entropy if s.posterior == "softmax" else bald
    return uncertainty(probs_TNC) / math.log(2)


def pseudo_labels(candidates: Candidates, s: Thesis) -> Labels:
    """CEAL (§3.5.1): the predicted class of each candidate whose uncertainty is under the threshold."""
    bits_N = uncertainty_in_bits(candidates.probs_TNC, s)
    t = candidates.last.number
    sure_N = bits_N < s.ceal_delta - s.ceal_decay * t * (t + 1) / 2  # eq. 3.62, summed over the rounds
    class_N = candidates.probs_TNC.mean(0).argmax(-1)
    return {candidates.rows[at]: candidates.last.classes[class_N[at]] for at in sure_N.nonzero()}


def start_set(pool: list[int], truth: Sequence[str], size: int, seed: int) -> list[int]:
    """§4.3.2: random rows of the pool. Unlike the thesis, we begin with one row of each class."""
    first_of_class: dict[str, int] = {}
    others = []
    for row in shuffled(pool, seed, 0, "start"):
        if truth[row] in first_of_class:
            others.append(row)
        else:
            first_of_class[truth[row]] = row
    return [*first_of_class.values(), *others][:size]


def choose(task: Task, select: Selection, last: Round, s: Thesis) -> tuple[list[int], Labels]:
    """The Q rows to ask about, and CEAL's pseudo-labels for others."""
    free = [row for row in task.pool if row not in last.labels]
    rows = shuffled(free, s.seed, last.number, "sample")[: s.pool_sample]
    candidates = Candidates(rows, task.texts[rows], last, s.passes)
    with stream(s.seed, last.number, "score"):
        chosen = select(candidates, s.query)
        guesses = pseudo_labels(candidates, s) if s.loop == "ceal" else {}
    return chosen, {row: guess for row, guess in guesses.items() if row not in chosen}


def teach(task: Task, learner: Learner, taught: Labels, number: int, last: Round | None, seed: int) -> Round:
    """Train one round's model on the rows of `taught` that have a class."""
    known = {row: label for row, label in taught.items() if label is not None}
    classes = sorted({*task.classes, *known.values()})
    labels_N = torch.tensor([classes.index(label) for label in known.values()], dtype=torch.long)
    kept = last.model if last and last.classes == classes else None
    with stream(seed, number, "train", 0):  # an ensemble numbers its members from this 0
        model = learner(Lesson(number, list(known), task.texts[list(known)], labels_N, classes, kept))
    return Round(number, model, classes, taught, [], {})


def rounds(
    task: Task, method: Method, start: list[int], oracle: Oracle, s: Thesis, last: Round | None = None
) -> Iterator[Round]:
    """Choose, ask, train; from `last`, if given, until the rounds, the pool or the answers run out."""
    learner, select = method
    for number in range(last.number + 1 if last else 0, s.rounds + 1):
        known = last.labels if last else {}
        if len(known) == len(task.pool):
            return
        queried, guesses = choose(task, select, last, s) if last else (start, {})
        answers = dict(oracle(queried))
        labels = known | answers
        if not answers:  # the oracle has stopped
            return
        if not any(labels.values()):  # it has passed on every row so far, so there is nothing to train on
            return
        last = teach(task, learner, guesses | labels, number, last, s.seed)
        last = last._replace(labels=labels, queried=queried, guesses=guesses)
        yield last


def accuracies(corpus: Corpus, task: Task, method: Method, s: Thesis) -> Iterator[tuple[Round, float]]:
    """Each round with its test accuracy. The package dal_runs adds metrics."""
    start = start_set(task.pool, corpus.labels, s.init, s.seed)
    test = corpus.splits["test"]
    truth_N = torch.tensor([task.classes.index(corpus.labels[row]) for row in test])
    for done in rounds(task, method, start, corpus.oracle, s):
        right_N = done.model.predict(task.texts[test]).argmax(-1) == truth_N
        yield done, int(right_N.sum()) / len(test)


def experiment(corpus: Corpus, glove: Glove, s: Thesis) -> Iterator[tuple[Round, float]]:
    """The thesis's experiment."""
    table_VD = glove.look_up(corpus.vocabulary)
    task = Task(corpus.texts(), corpus.splits["pool"], sorted(set(corpus.labels)), table_VD)
    learner = partial(train, s, lambda classes: Lstm(new_network(table_VD, s.units, s.hidden, classes), s))
    return accuracies(corpus, task, (learner, partial(highest, s, ACQUISITIONS[s.acq])), s)


# ==== Part 2. The default preset ============================================================================
# Under `fast`, a round goes through these steps. The LSTM, its dropout and the loop are Part 1's.
#   1. A linear teacher is fitted on the labels and on the unlabelled pool                  `self_trained`
#   2. The LSTM learns the labels, and on long texts also the teacher's for the pool        `student_lesson`
#   3. A pass adds the logits of both, each under dropout                                   `Mix`
#   4. Of the best-scored texts, those are queried that stand for the others                `cover`
# `FastMethod`, at the end, puts them together. The constants were chosen on validation data.
# Further axes: P pairs of neighbouring words, F terms (the pairs, then the words).

import warnings


@dataclass(frozen=True)
class Fast(Thesis):
    """What `fast` adds. Each default leaves its addition off."""

    readout: str = setting("last", "the last state, or the maximum and the mean over time")
    pool_dims: int = setting(0, "dimensions learnt from the unlabelled pool for each word", below=1025)
    tune_vectors: bool = setting(True, "train the word vectors; otherwise they are standardised and frozen")
    linear: bool = setting(False, "add a linear teacher: logistic regression on TF-IDF")
    window: int = setting(0, "beside a teacher, train on random stretches of this many words; 0 for all")
    steps: int = setting(0, "Adam steps of a training, whatever the number of labels, if --epochs is 0")
    sort_batches: bool = setting(False, "fill a minibatch with texts of similar length")
    anneal: bool = setting(False, "lower the learning rate to 0 over the second half of a training")
    shortlist: int = setting(1, "cover the best this many times max(Q, 100); 1 for the best Q", low=1)
    warm_up: int = setting(0, "with fewer labels than this, a shortlist is the whole sample")


FAST: dict[str, Any] = dict(
    acq="margin", rounds=10, query=100, passes=8, shortlist=5, warm_up=20,
    max_words=600, pool_dims=64, tune_vectors=False, units=64, readout="pooled", linear=True,
    drop_word=0.1, drop_vector=0.25, drop_state=0.25,
    epochs=0, steps=250, batch=64, window=32, sort_batches=True, lr=0.008, anneal=True, l2=1e-4,
)  # fmt: skip


# ---- The LSTM's read-out and training


def max_and_mean(nets: Nets, texts: Texts) -> Tensor:
    """The read-out [T, N, 2, H]: the maximum and the mean of h over a text's words."""
    top = total = length = nets.word_TV.new_zeros(())
    for h, real_N1 in states(nets, texts):
        top = top.maximum(h * real_N1)
        total = total + h * real_N1
        length = length + real_N1
    return torch.stack([top, total / length.clamp(min=1)], 2)


class PooledBackend(Backend):
    def logits(self, nets: Nets, texts: Texts) -> Tensor:
        return head(nets, max_and_mean(nets, texts))


@dataclass(frozen=True)
class TunedLstm(Lstm):
    """The LSTM with the training options of `Fast`. With all of them off, it trains as Part 1's does."""

    s: Fast

    def weights(self) -> list[Tensor]:
        table_VD, *layers = super().weights()
        return [table_VD, *layers] if self.s.tune_vectors else layers

    def schedule(self, size: int, share: float) -> Iterable[float]:
        rates = list(super().schedule(size, share)) or [self.s.lr] * math.ceil(share * self.s.steps)
        if self.s.anneal:
            rates = [lr * min(1, 2 * (1 - step / len(rates))) for step, lr in enumerate(rates)]
        return rates

    def epoch(self, texts: Texts) -> list[Tensor]:
        if not self.s.sort_batches:
            return super().epoch(texts)
        noisy_N = (texts.lengths_N + 1) * (2 + torch.rand(len(texts)))  # so that batches differ each epoch
        batches = noisy_N.argsort().split(self.s.batch)
        return [batches[at] for at in torch.randperm(len(batches))]


# ---- TF-IDF, and word vectors from the pool

SHORT = 24  # words, as in a long sentence
POOL_VECTOR = 8  # the length of a word's vector from the pool: 1 for each of 64 elements, like GloVe's


def for_each_word(values_N: Tensor, texts: Texts) -> Tensor:
    return torch.from_numpy(values_N.numpy().repeat(texts.lengths_N.numpy()))


def packed(texts: Texts) -> Texts:
    """The same texts with only their own words in `words`, and one more word for padding to point at."""
    moved_N = texts.starts_N - (texts.lengths_N.cumsum(0) - texts.lengths_N)
    places = torch.arange(int(texts.lengths_N.sum())) + for_each_word(moved_N, texts)
    return Texts.of(texts.words.index_select(0, F.pad(places, (0, 1))), texts.lengths_N)


def sparse(rows: Tensor, columns: Tensor, values: Tensor, *size: int) -> Tensor:
    with torch.sparse.check_sparse_tensor_invariants(False):
        return torch.sparse_coo_tensor(torch.stack([rows, columns]), values, size, is_coalesced=True)


def csr(matrix: Tensor) -> Tensor:
    """A sparse matrix in the layout that multiplies fastest."""
    with warnings.catch_warnings(action="ignore"):  # torch warns that the layout is in beta
        rows = matrix.to_sparse_csr()
        indices = rows.crow_indices().int(), rows.col_indices().int()
        return torch.sparse_csr_tensor(*indices, rows.values(), rows.shape)


def with_transpose(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A coalesced matrix and its transpose, both as `csr`. `order` sorts the entries by column."""
    (rows, columns), values = matrix.indices(), matrix.values()
    order = np.sort(columns.numpy() * len(values) + np.arange(len(values))) % len(values)  # beats torch's
    return csr(matrix), csr(sparse(columns[order], rows[order], values[order], *matrix.shape[::-1]))


def word_counts(texts: Texts, words: int) -> Tensor:
    """How often each of the first `words` words occurs in each text: sparse [N, V]."""
    sorted_ids = packed(texts).words[:-1].int().numpy()
    for text in np.split(sorted_ids, texts.lengths_N.cumsum(0).tolist()):  # far faster than one long sort
        text.sort()
    cells = for_each_word(torch.arange(len(texts)) * words, texts).numpy() + sorted_ids
    cells, counts = torch.from_numpy(cells[sorted_ids < words]).unique_consecutive(return_counts=True)
    return sparse(cells // words, cells % words, counts.float(), len(texts), words)


def idf(texts_V: Tensor, total: int) -> Tensor:
    """The inverse document frequency of words that are each in `texts_V` of `total` texts."""
    return ((1 + total) / (1 + texts_V)).log() + 1


def tfidf(texts: Texts, idf_V: Tensor) -> Tensor:
    """Sparse rows of (1 + log count) * idf, each of length 1."""
    counts_NV = word_counts(texts, len(idf_V))
    rows, words = counts_NV.indices()
    values = (1 + counts_NV.values().log()) * idf_V[words]
    norms_N = torch.zeros(len(texts)).index_add(0, rows, values.square()).sqrt().clamp(min=1e-9)
    return sparse(rows, words, values / norms_N[rows], *counts_NV.shape)


def topics(tfidf_NF: Tensor, tfidf_FN: Tensor, dims: int) -> Tensor:
    """A vector for each term, without labels: a truncated SVD by subspace iteration (Halko et al. 2011)."""
    with stream("pool vectors"):
        basis_ND = torch.randn(len(tfidf_NF), min(dims, *tfidf_NF.shape))
    for _ in range(4):  # a few suffice, as only the span of the leading topics matters
        basis_ND = torch.linalg.qr(tfidf_NF @ (tfidf_FN @ basis_ND)).Q
    return torch.linalg.svd(tfidf_FN @ basis_ND, full_matrices=False).U.contiguous()


def shortness(texts: Texts) -> float:
    """1 for texts of up to SHORT words on average, and in proportion less for longer ones.

    A label says little about each word of a long text. So there the LSTM leans more on its teacher.
    """
    return SHORT / max(SHORT, float(texts.lengths_N.float().mean()))


def word_vectors(corpus: Corpus, glove: Glove, s: Fast) -> tuple[Tensor, Tensor, Glove]:
    """GloVe's vectors beside the pool's, each word's idf, and GloVe as scaled. All is fitted on the pool."""
    pool = corpus.texts()[corpus.splits["pool"]]
    size = len(corpus.vocabulary)
    texts_V = word_counts(pool, size).indices()[1].bincount(minlength=size)
    idf_V = idf(texts_V, len(pool)) * (texts_V > 0)
    in_glove = set(glove.words)
    seen = [word for word in itertools.compress(corpus.vocabulary, texts_V.tolist()) if word in in_glove]
    length = shortness(pool) if s.linear else 1  # so that they do not drown the evidence
    if not s.tune_vectors and len(seen) > 1:
        seen_UD = glove.look_up(seen)
        standard_VD = (glove.table_VD - seen_UD.mean(0)) / seen_UD.std(0).clamp(min=1e-3)
        glove = glove._replace(table_VD=length * standard_VD)
    table_VD = glove.look_up(corpus.vocabulary)
    if s.pool_dims:
        shared_V = texts_V > 1  # one text says nothing about a word's topics
        topics_VD = topics(*with_transpose(tfidf(pool, idf_V * shared_V)), s.pool_dims) * shared_V[:, None]
        table_VD = torch.cat([table_VD, POOL_VECTOR * length * F.normalize(topics_VD)], 1)
    return table_VD, idf_V, glove


# ---- The teacher: logistic regression on a text's terms

POOL_TEXTS, POOL_WORDS = 25_000, 15_000_000  # the most of the pool that the teacher sees, to bound its memory
LEAST_PAIRS = 5  # a pair of words is a term if the pool has it this often. Rarer ones only add noise
TOPICS, TOPIC_SIZE = 64, 2  # of a very long text. A size is a deviation, beside a TF-IDF vector of length 1
CUE_ODDS = 100  # against a term's going with the class, before any label is seen
CUE_SIZE = 3  # of a perfect cue's feature
SELF_TRAINING_SCALE = 2  # of the logits behind the pool's soft labels
SMOOTHING = 6  # times a term's mean count. With less, naive Bayes learns the pool's own names and subjects


def pair_keys(texts: Texts) -> Tensor:
    """A number for each word of `packed(texts)` together with the word before it."""
    texts = packed(texts)
    before = F.pad(texts.words[:-1].long() + 1, (1, 0))
    before[texts.starts_N] = 0  # a text's first word follows none
    return before * 2**31 + texts.words  # no word's id reaches 2**31


class Terms(NamedTuple):
    pairs_P: Tensor  # sorted keys
    idf_F: Tensor

    def last_words(self, words: int) -> Tensor:
        """The word that each term ends in, for a vocabulary of this size."""
        return torch.cat([self.pairs_P % 2**31, torch.arange(words)])

    def ids(self, texts: Texts) -> Texts:
        """The texts as terms: each word's pair with the word before if that is known, or else the word."""
        keys = pair_keys(texts)
        places = torch.searchsorted(self.pairs_P, keys)
        known = F.pad(self.pairs_P, (0, 1), value=-1)[places] == keys
        return Texts.of(places.where(known, len(self.pairs_P) + keys % 2**31), texts.lengths_N)

    def tfidf(self, texts: Texts) -> Tensor:
        ids = self.ids(texts).words
        pairs = ids.where(ids < len(self.pairs_P), len(self.idf_F))  # `tfidf` ignores ids past the last term
        words = len(self.pairs_P) + packed(texts).words
        return tfidf(Texts.of(torch.stack([pairs, words], 1).flatten(), 2 * texts.lengths_N), self.idf_F)

    def features(self, texts: Texts) -> Tensor:
        return csr(self.tfidf(texts))


class Linear(NamedTuple):
    """Logits that are linear in one block of a text's features."""

    block: Any  # `Terms`; the packages add an encoder's vectors
    weight_FC: Tensor
    bias_C: Tensor

    def logits(self, texts: Texts, passes: int = 1, drop: float = 0) -> Tensor:
        """[T, N, C]. As in the LSTM, a pass drops the same features from all texts."""
        features_NF = self.block.features(texts)
        masks = (F.dropout(torch.ones(len(self.weight_FC), 1), drop) for _ in range(passes))
        return torch.stack([features_NF @ (mask_F1 * self.weight_FC) for mask_F1 in masks]) + self.bias_C

    def times(self, factor: float) -> Linear:
        return Linear(self.block, factor * self.weight_FC, factor * self.bias_C)


class Teacher(NamedTuple):
    linears: list[Linear]  # one for each block of features, the terms' first

    def logits(self, texts: Texts, passes: int = 1, drop: float = 0) -> Tensor:
        return torch.stack([linear.logits(texts, passes, drop) for linear in self.linears]).sum(0)


class Pool:
    """What the teacher takes from the pool's texts, once for all rounds. It holds no label."""

    def __init__(self, task: Task, idf_V: Tensor) -> None:
        self.task = task
        texts = task.texts[task.pool[:POOL_TEXTS]]
        self.texts = texts[: 1 + int((texts.lengths_N.cumsum(0) < POOL_WORDS).sum())]
        keys, counts = pair_keys(self.texts)[:-1].unique(return_counts=True)  # the last is the padding's
        pairs_P, counts_P = keys[counts >= LEAST_PAIRS], counts[counts >= LEAST_PAIRS]
        # A pair is seldom twice in one text, so its count stands for its number of texts.
        idf_P = idf(counts_P.clamp(max=len(self.texts)), len(self.texts))
        self.terms = Terms(pairs_P, torch.cat([idf_P, idf_V]))
        self.counts_F = torch.cat([counts_P, packed(self.texts).words[:-1].bincount(minlength=len(idf_V))])
        self.tfidf_NF, self.tfidf_FN = with_transpose(self.terms.tfidf(self.texts))
        short = shortness(self.texts)
        self.tables = [self.scaled(task.table_VD.cpu().clone(), (1 + short) / 2)]  # half size for long texts
        if short < 1:  # a short text has too few terms to show its topics
            topics_FD = topics(self.tfidf_NF, self.tfidf_FN, TOPICS)
            topics_FD /= topics_FD.norm(dim=1, keepdim=True).sqrt().clamp(min=1e-4)  # so rare terms count
            self.tables.append(self.scaled(topics_FD, TOPIC_SIZE * (1 - short)))

    def scaled(self, table_FD: Tensor, size: float) -> Tensor:
        """Scale vectors of all terms, or of words alone, in place: their sums get the deviation `size`."""
        sums_ND = self.tfidf_NF @ F.pad(table_FD, (0, 0, len(self.terms.idf_F) - len(table_FD), 0))
        deviation = sums_ND.var(0, correction=0).sum().sqrt()
        return table_FD.div_(deviation.clamp(min=1e-3)).mul_(size)


def logistic_regression(features: list[Tensor], labels_N: Tensor, classes: int) -> list[Tensor]:
    """Weights for each matrix of features, sparse or dense, and then the bias [1, C]."""
    l2 = classes**-0.5  # more classes need larger logits
    features = [*features, torch.ones(len(labels_N), 1)]
    pairs = [with_transpose(matrix) if matrix.is_sparse else (matrix, matrix.T) for matrix in features]
    weights = [torch.zeros(matrix.shape[1], classes) for matrix in features]

    def loss() -> Tensor:  # it sets the gradient itself, as autograd would transpose the features each time
        logits_NC: Any = sum(matrix @ weight for (matrix, _), weight in zip(pairs, weights, strict=True))
        errors_NC = logits_NC.softmax(-1) - F.one_hot(labels_N, classes)
        for (_, transpose), weight in zip(pairs, weights, strict=True):
            weight.grad = transpose @ errors_NC + l2 * weight
        squares = sum(weight.square().sum() for weight in weights)
        return F.cross_entropy(logits_NC, labels_N, reduction="sum") + l2 / 2 * squares

    # The loss is convex and smooth, so a few steps come close to its minimum.
    torch.optim.LBFGS(weights, max_iter=20, history_size=5, line_search_fn="strong_wolfe").step(loss)
    return weights


def binary_entropy(probs: Tensor) -> Tensor:
    return shannon(torch.stack([probs, 1 - probs], -1))


def cues(tfidf_NU: Tensor, lesson: Lesson) -> Tensor:
    """How far each term is a cue, from 0 to 1. One that decides the class, as a name may, gets 1."""
    once = list({row: at for at, row in enumerate(lesson.rows)}.values())  # a repeated text proves no more
    _, labels_N, sizes_C = lesson.labels_N[once].unique(return_inverse=True, return_counts=True)
    rows, terms = tfidf_NU.index_select(0, torch.tensor(once)).coalesce().indices()
    texts_UC = torch.zeros(tfidf_NU.shape[1], len(sizes_C))
    texts_UC.index_put_((terms, labels_N[rows]), torch.ones(()), accumulate=True)
    texts_U = texts_UC.sum(1)
    shares_C = sizes_C / len(once)
    # How surely it goes with the class: the Bayes factor for its texts' having class shares of their own,
    # drawn from a Dirichlet distribution whose parameters are half the usual shares.
    own_U = ((texts_UC + shares_C / 2).lgamma() - (shares_C / 2).lgamma()).sum(1)
    own_U -= (texts_U + 0.5).lgamma() - math.lgamma(0.5)
    surely_U = (own_U - texts_UC @ shares_C.log() - math.log(CUE_ODDS)).sigmoid()
    # How fully: the share of the entropy of its presence that knowing the class removes.
    left_U = binary_entropy(texts_UC / sizes_C) @ shares_C
    fully_U = 1 - (left_U + 1e-6) / (binary_entropy(texts_U / len(once)) + 1e-6)
    return surely_U * fully_U.clamp(min=0)


def cue_gains(tfidf_NU: Tensor, lesson: Lesson) -> Tensor:
    """A factor for each term's feature, which lets a cue outweigh all the other terms of its text."""
    terms, size = tfidf_NU.indices()[1], tfidf_NU.shape[1]
    typical_U = terms.bincount(tfidf_NU.values(), size) / terms.bincount(minlength=size)
    wanted_U = CUE_SIZE * len(lesson.classes) ** -0.25 * cues(tfidf_NU, lesson)  # in step with the L2 penalty
    return (1 + (wanted_U / typical_U).where(typical_U > 0, 0).square()).sqrt()


def fit_linear(lesson: Lesson, terms: Terms, tables: list[Tensor]) -> Linear:
    """Logistic regression on a text's TF-IDF vector, and on the sums of its terms' vectors under those
    weights. All are linear in the TF-IDF vector, so they fold into one weight for each term and class."""
    tfidf_NF = terms.tfidf(lesson.texts)
    used_U, places = tfidf_NF.indices()[1].unique(return_inverse=True)
    tfidf_NU = sparse(tfidf_NF.indices()[0], places, tfidf_NF.values(), len(tfidf_NF), len(used_U))
    gain_U = cue_gains(tfidf_NU, lesson)
    firsts = [len(terms.idf_F) - len(table_FD) for table_FD in tables]  # a table may leave out the pairs
    sums = [csr(tfidf_NF.narrow_copy(1, at, len(t))) @ t for at, t in zip(firsts, tables, strict=True)]
    features = [(tfidf_NU * gain_U).coalesce(), *(sum_ND - sum_ND.mean(0) for sum_ND in sums)]
    term_UC, *by_table, bias_1C = logistic_regression(features, lesson.labels_N, len(lesson.classes))
    weight_FC = torch.zeros(len(terms.idf_F), len(lesson.classes))
    weight_FC[used_U] = gain_U[:, None] * term_UC
    for table_FD, sum_ND, vector_DC in zip(tables, sums, by_table, strict=True):
        weight_FC[-len(table_FD) :] += table_FD @ vector_DC
        bias_1C -= sum_ND.mean(0) @ vector_DC
    return Linear(terms, weight_FC, bias_1C[0])


def logit_scale(logits: Tensor) -> float:
    """How far a text's logits lie from their mean, as a root mean square over the texts."""
    return max(float(logits.var(-1, correction=0).mean().sqrt()), 1e-6)


def soft_labels(logits: Tensor, scale: float) -> Tensor:
    """Probabilities from logits brought to this scale, so that few labels give as sharp ones as many."""
    return (scale * logits / logit_scale(logits)).softmax(-1)


def evened(linear: Linear, pool_NF: Tensor, labels: int) -> Linear:
    """Shrink the pool's mean logits as far as they may be noise: few labels hardly show a class's size."""
    mean_C = (pool_NF @ linear.weight_FC + linear.bias_C).mean(0)
    noise = 2 * len(mean_C) / labels  # twice the variance of the log of a class's count
    return linear._replace(bias_C=linear.bias_C - noise / (noise + mean_C.var(correction=0)) * mean_C)


def self_trained(pool: Pool, lesson: Lesson) -> Linear:
    """A first fit gives the pool soft pseudo-labels. From those, naive Bayes finds each term's log ratio for
    each class, also if no labelled text has the term. A second fit gives the ratios their say."""
    labels, classes = len(lesson.rows), len(lesson.classes)
    first = evened(fit_linear(lesson, pool.terms, pool.tables), pool.tfidf_NF, labels)
    soft_NC = soft_labels(pool.tfidf_NF @ first.weight_FC + first.bias_C, SELF_TRAINING_SCALE)
    counts_FC = pool.tfidf_FN @ soft_NC
    counts_FC += SMOOTHING * counts_FC.mean(0) + 1e-9
    ratios_FC = (counts_FC / counts_FC.sum(0)).log()
    ratios_FC -= ratios_FC.mean(1, keepdim=True)
    ratios_FC = pool.scaled(ratios_FC, math.sqrt(classes / 2))  # so each class's has the same size
    second = evened(fit_linear(lesson, pool.terms, [*pool.tables, ratios_FC]), pool.tfidf_NF, labels)
    return second.times(0.6 * classes**0.2)  # the L2 penalty leaves few classes too sure, and many not


# ---- The LSTM as the teacher's student

EVIDENCE_SIZE = 1 / 6  # of a typical term's. With more, the LSTM would only copy the teacher
EVIDENCE_WIDTH = 16  # it is repeated to this many inputs, so that dropout leaves some
STUDENT_SCALE = 1.5  # of the logits behind the soft labels of windows
PROBE = 500  # pool texts on which the LSTM and the teacher are compared
AGREEING = 0.85  # an LSTM whose logits have this correlation with the teacher's gets half the say
MIX_GAIN = 1.15  # the mean of two models is right more often than one, and less sure


def evidence(linear: Linear, pool: Pool) -> Tensor:
    """[F, C]: what one occurrence of a term adds to the teacher's logits. A pair includes its last word.

    On short texts the LSTM gets none: it does as well by itself, and the mix gains if the two err apart.
    """
    mean_tfidf_F = (pool.tfidf_FN @ torch.ones(len(pool.texts))) / pool.counts_F.clamp(min=1)
    added_FC = mean_tfidf_F[:, None] * (linear.weight_FC - linear.weight_FC.mean(1, keepdim=True))
    typical = (pool.counts_F.float() @ added_FC.square().sum(1) / pool.texts.lengths_N.sum()).sqrt()
    pairs = len(pool.terms.pairs_P)
    added_FC[:pairs] += added_FC[pairs + pool.terms.last_words(len(pool.task.table_VD))[:pairs]]
    share = min(1, 2 * (1 - shortness(pool.texts)))  # all from twice SHORT words on
    return share * EVIDENCE_SIZE / typical.clamp(min=1e-9) * added_FC


def evidence_copies(classes: int) -> int:
    return math.ceil(EVIDENCE_WIDTH / classes)


def term_table(table_VD: Tensor, terms: Terms, evidence_FC: Tensor) -> Tensor:
    """The LSTM's inputs: each term's last word's vector, and its evidence. float16 halves their memory."""
    evidence_FE = send(evidence_FC.repeat(1, evidence_copies(evidence_FC.shape[1])), table_VD.device)
    words_F = send(terms.last_words(len(table_VD)), table_VD.device)
    table_FD = F.pad(table_VD.half(), (0, evidence_FE.shape[1])).index_select(0, words_F)
    table_FD[:, table_VD.shape[1] :] = evidence_FE
    return table_FD


def windows(texts: Texts, size: int) -> Texts:
    """A random stretch of `size` words of each text."""
    lengths_N = texts.lengths_N.clamp(max=size)
    skipped_N = (torch.rand(len(texts)) * (texts.lengths_N - lengths_N + 1)).long()
    return Texts(texts.words, texts.starts_N + skipped_N, lengths_N)


def student_lesson(lesson: Lesson, linear: Linear, pool: Pool, s: Fast) -> Lesson:
    """Windows of the labelled texts with their labels, and windows of the pool with the teacher's."""
    size = len(lesson.rows) if s.epochs else s.steps * s.batch
    share = shortness(pool.texts)  # of the labelled windows
    repeats = max(1, round(share * size / len(lesson.rows)))
    drawn = torch.randint(len(pool.texts), [round((1 - share) * size)]).tolist()
    rows = lesson.rows * repeats + [pool.task.pool[at] for at in drawn]
    texts = windows(pool.task.texts[rows], s.window or s.max_words)
    targets_NC = soft_labels(linear.logits(texts)[0], STUDENT_SCALE)
    labels_N = lesson.labels_N.repeat(repeats)
    targets_NC[: len(labels_N)] = F.one_hot(labels_N, len(lesson.classes))
    return lesson._replace(rows=rows, texts=pool.terms.ids(texts), labels_N=targets_NC)


def first_terms(terms: Terms, size: int, texts: Texts) -> Texts:
    return terms.ids(Texts(texts.words, texts.starts_N, texts.lengths_N.clamp(max=size)))


class Mix(NamedTuple):
    """A model whose logits are the sum of the LSTM's and the teacher's."""

    lstm: TunedLstm
    reads: Callable[[Texts], Texts]  # from words to the rows of the LSTM's table
    lstm_factor: float
    teacher: Teacher
    drop: float  # the rate at which a pass drops the teacher's features

    @torch.no_grad()
    def passes(self, texts: Texts, count: int) -> Tensor:
        lstm_TNC = self.lstm.backend.pass_logits(self.lstm, self.reads(texts), count).cpu()
        teacher_TNC = self.teacher.logits(texts, len(lstm_TNC), self.drop)
        return (self.lstm_factor * lstm_TNC + teacher_TNC).softmax(-1)

    @torch.no_grad()
    def with_and_without_linear(self, texts: Texts) -> Tensor:
        """Probabilities [2, N, C] with dropout off: the whole model's, and the LSTM's alone."""
        parts = []
        for rows in torch.arange(len(texts)).split(2500):  # to bound the memory
            lstm_TNC = self.lstm.backend.logits(self.lstm.whole(), self.reads(texts[rows])).cpu()
            both_TNC = self.lstm_factor * lstm_TNC + self.teacher.logits(texts[rows])
            parts.append(torch.stack([both_TNC, lstm_TNC]).softmax(-1).mean(1))
        return torch.cat(parts, 1)

    def predict(self, texts: Texts) -> Tensor:
        return self.with_and_without_linear(texts)[0]


def centred(logits: Tensor) -> Tensor:
    """Logits without their mean over the texts, or over the classes."""
    logits = logits - logits.mean(-2, keepdim=True)
    return logits - logits.mean(-1, keepdim=True)


def mixed(lstm: TunedLstm, teacher: Teacher, probe: Texts, s: Fast) -> Mix:
    """The LSTM shares the say of the terms. It has no held-out labels, so the teacher vouches for it.

    Its output bias is moved, in place, to the teacher's mean.
    """
    linear, *others = teacher.linears
    reads = partial(first_terms, linear.block, s.max_words)
    lstm_TNC = lstm.backend.logits(lstm.whole(), reads(probe)).cpu()
    linear_1NC = linear.logits(probe)
    ratio = logit_scale(centred(linear_1NC)) / logit_scale(centred(lstm_TNC))
    shift_TC = linear_1NC.mean(1) / ratio - lstm_TNC.mean(1)  # whole texts have higher maxima than windows
    lstm.network.head[-1].bias.add_(send(shift_TC, lstm.network.table_VD.device))
    correlation = F.cosine_similarity(centred(lstm_TNC).mean(0).flatten(), centred(linear_1NC).flatten(), 0)
    odds = float((correlation / AGREEING).clamp(0, 1)) ** 4  # an LSTM that has missed a cue gets next to none
    teacher = Teacher([linear.times(MIX_GAIN / (1 + odds)), *others])
    drop = s.drop_word if s.posterior == "dropout" else 0
    return Mix(lstm, reads, MIX_GAIN * odds / (1 + odds) * ratio, teacher, drop)


# ---- Selection

USUAL_QUERY = 100  # smaller rounds keep its shortlist: the few best-scored texts are the oddest
COVERED = 2000  # the most texts, as `cover` needs memory for every pair


def margin(probs_TNC: Tensor) -> Tensor:  # Scheffer et al. 2001
    first_N, second_N = probs_TNC.mean(0).topk(2).values.T
    return 1 - (first_N - second_N)


def no_score(probs_TNC: Tensor) -> Tensor:  # the baseline that shows what a score adds to covering
    return probs_TNC.new_zeros(probs_TNC.shape[1])


ACQUISITIONS |= {"margin": margin, "cover": no_score}


def cover(points_ND: Tensor, count: int) -> list[int]:
    """Greedy facility location: `count` of the points, such that every point has a similar one among them."""
    points_ND = F.normalize(points_ND - points_ND.mean(0))
    similar_NN = points_ND @ points_ND.T
    nearest_N = torch.zeros(len(points_ND))
    picks: list[int] = []
    for _ in range(count):
        gain_N = (similar_NN - nearest_N).relu().sum(1)
        gain_N[picks] = -1
        picks.append(int(gain_N.argmax()))
        nearest_N = nearest_N.maximum(similar_NN[picks[-1]])
    return picks


# ---- The steps, put together


@dataclass
class FastMethod:
    """The learner and the selection of `fast`. Part 4 replaces single steps, as for the other loops."""

    task: Task
    idf_V: Tensor
    s: Fast

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.task, self.idf_V)

    def teacher(self, lesson: Lesson) -> Teacher:
        return Teacher([self_trained(self.pool, lesson)])

    def train_lstm(self, table_VD: Tensor, lesson: Lesson) -> Any:
        network = new_network(table_VD, self.s.units, self.s.hidden, len(lesson.classes), reads=2)
        return TunedLstm(network, self.s, PooledBackend()).fit(lesson.texts, lesson.labels_N)

    def learn(self, lesson: Lesson) -> Model:
        teacher = self.teacher(lesson)
        table_FD = term_table(self.task.table_VD, self.pool.terms, evidence(teacher.linears[0], self.pool))
        lesson = student_lesson(lesson, teacher.linears[0], self.pool, self.s)
        return mixed(self.train_lstm(table_FD, lesson), teacher, self.pool.texts[:PROBE], self.s)

    def best_scored(self, candidates: Candidates, count: int) -> list[int]:
        return highest(self.s, ACQUISITIONS[self.s.acq], candidates, count)

    def embed(self, rows: list[int]) -> Tensor:
        """Each text's sum of word vectors, weighted by TF-IDF."""
        return tfidf(self.task.texts[rows], self.idf_V) @ self.task.table_VD.cpu()

    def select(self, candidates: Candidates, count: int) -> list[int]:
        """Query the texts that cover a shortlist of the best-scored, which by themselves are often alike."""
        if self.s.acq == "random" or self.s.shortlist == 1:
            return self.best_scored(candidates, count)
        if sum(map(bool, candidates.last.labels.values())) < self.s.warm_up:  # scores would mislead
            rows = candidates.rows[: max(count, COVERED)]
        else:
            wanted = self.s.shortlist * max(count, USUAL_QUERY)
            wanted = min(wanted, len(candidates.rows) // 4)  # so that scores still count
            rows = self.best_scored(candidates, max(count, wanted))
        return rows if len(rows) <= count else [rows[at] for at in cover(self.embed(rows), count)]


def fast_experiment(corpus: Corpus, glove: Glove, s: Fast) -> Iterator[tuple[Round, float]]:
    """The experiment of `fast`, whose settings are `Fast(**FAST)`."""
    table_VD, idf_V, _ = word_vectors(corpus, glove, s)
    task = Task(corpus.texts(), corpus.splits["pool"], sorted(set(corpus.labels)), table_VD)
    method = FastMethod(task, idf_V, s)
    return accuracies(corpus, task, (method.learn, method.select), s)


# ==== Part 3. The same passes, faster =======================================================================
# A pass uses one set of masks for all texts. So a dropped unit can be removed instead of multiplied by zero,
# and each pass is a small, ordinary LSTM, with a quarter of the arithmetic at a drop rate of 0.5.

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache

from torch import nn
from tqdm import tqdm

with suppress(Exception):  # only its own back end needs Triton, and says so if it is missing or broken
    import triton
    import triton.language as tl


@dataclass(frozen=True)
class Speed(Fast):
    """Devices and back ends."""

    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    backend: str = setting("auto", "what runs the LSTM; beside triton, torch trains and tests")
    precision: str = setting("auto", "of the Monte Carlo passes")
    blocks: str = setting("", "the kernel's block settings that bench.py found best, such as TEXTS=64")
    race: bool = setting(False, "spend passes only on texts that can still be among the best Q")


# The largest difference from `reference` that an untrained network's read-out may show, in each precision.
TOLERANCE = {"float32": 1e-5, "float16": 5e-3, "bfloat16": 5e-2, "int16": 5e-3, "int8": 5e-2}


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the fix."""


class Diverged(UserError):
    """The weights stopped being numbers."""


def require(holds: object, message: str) -> None:
    if not holds:
        raise UserError(message)


def printable(text: str) -> str:
    """The text without the characters that steer a terminal or reverse the direction of writing."""
    steering = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in steering else c for c in text)


def note(text: str) -> None:
    """Print a line on standard error, clear of any progress bar."""
    tqdm.write(printable(text), file=sys.stderr)


note_once = cache(note)


def progress(items: Iterable[Any], what: str) -> Any:
    """A bar that shows only in a terminal, and only if the work takes a while."""
    return tqdm(items, what, leave=False, delay=2, disable=None)


def compact(texts: Texts) -> tuple[Tensor, Texts]:
    """The words that the texts use, and the texts with those words numbered from 0."""
    words = packed(texts).words
    used_V = words.bincount() > 0
    return used_V.nonzero()[:, 0], Texts.of(used_V.cumsum(0).index_select(0, words) - 1, texts.lengths_N)


# ---- A core for each piece of work


class Cores(threading.local):
    count = 1
    pool: ThreadPoolExecutor


CORES = Cores()


@contextmanager
def one_core_each() -> Iterator[None]:
    """Inside, torch keeps each operation on one core, and `parallel_map` gives the other cores work.

    Cores that share a small LSTM wait for each other at every step, and their number changes the rounding.
    """

    def use_one_core() -> None:
        torch.get_num_threads()  # a new thread takes torch's defaults now, not over the next line
        torch.set_num_threads(1)

    if (threads := torch.get_num_threads()) == 1:
        yield
        return
    try:
        use_one_core()
        with ThreadPoolExecutor(threads, initializer=use_one_core) as CORES.pool:
            CORES.count = threads
            yield
    finally:
        CORES.count = 1
        torch.set_num_threads(threads)


def parallel_map(work: Callable[[Any], Any], items: Sequence[Any], worthwhile: bool = True) -> list[Any]:
    """Apply `work` to each item, on the threads of `one_core_each` if it is active."""
    if not worthwhile or CORES.count == 1 or len(items) == 1:
        return list(map(work, items))
    work = torch.set_grad_enabled(torch.is_grad_enabled())(work)
    if len(items) > CORES.count:
        return list(CORES.pool.map(work, items))
    others = CORES.pool.map(work, items[1:])
    return [work(items[0]), *others]  # this thread is awake already, and has the data in its cache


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
    if len(index_TI) == 1:  # as in training; this is faster
        return tensor.index_select(axis, index_TI[0])
    shape = [index_TI.shape[1] if a == axis else size for a, size in enumerate(tensor.shape)]
    view = [size if a in (0, axis) else 1 for a, size in enumerate(shape)]
    return tensor.gather(axis, index_TI.view(view).expand(shape))


def reduce(nets: Nets) -> Reduced:
    """Remove what the masks drop, for all passes at once. A unit goes if state and output both drop it."""
    kept_TD = nets.vector_TD > 0
    kept_TH = nets.state_TH + nets.output_TH > 0
    dims_T = kept_TD.sum(1).clamp(min=1)
    units_T = kept_TH.sum(1).clamp(min=1)
    units_T = (units_T + -units_T % 16).clamp(max=kept_TH.shape[1])  # whole SIMD vectors are faster
    widest = int(units_T.max())
    dims_TD = kept_TD.byte().argsort(descending=True, stable=True)[:, : int(dims_T.max())]
    order_TH = kept_TH.byte().argsort(descending=True, stable=True)
    places_TH = order_TH.argsort().clamp(max=widest - 1)
    inputs_TK = torch.cat([dims_TD, kept_TD.shape[1] + order_TH[:, :widest]], 1)
    masks_TK = torch.cat([nets.vector_TD, nets.state_TH], 1).gather(1, inputs_TK)

    sent = partial(send, device=nets.word_TV.device)
    units_TH = sent(order_TH[:, :widest])
    rows_TGHK = pick(nets.network.lstm.weight, 2, units_TH)
    lstm_TGHK = pick(rows_TGHK, 3, sent(inputs_TK)) * sent(masks_TK)[:, None, None]
    bias_TGH = pick(nets.network.lstm.bias, 2, units_TH)
    return Reduced(sent(dims_TD), sent(places_TH), lstm_TGHK, bias_TGH, dims_T, units_T)


def memory(device: torch.device) -> int:
    """Bytes that passes work in: a quarter for networks, half for a chunk of texts, a quarter for buffers."""
    return 2**29 if device.type == "cpu" else 2**32


@cache
def free_at_first(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0]


def text_memory(device: torch.device) -> int:
    """As `memory`, but less on a small or busy GPU. Not for groups of networks, which decide the draws."""
    return memory(device) if device.type == "cpu" else min(memory(device), free_at_first(device) // 2)


# ---- The vendor's LSTM


def tile(device: torch.device) -> tuple[int, int]:
    """The most texts and steps in one call of torch.lstm. On a CPU, that much stays in the cache."""
    return (128, 48) if device.type == "cpu" else (4096, 200)


def vendor_weights(small: Reduced, t: int, dtype: torch.dtype) -> list[Tensor]:
    """Pass t's weights as torch.lstm takes them: views of one buffer, or cuDNN would copy them."""
    dims, units = int(small.dims_T[t]), int(small.units_T[t])
    from_x, from_h = small.lstm_TGHK[t, :, :units].tensor_split([small.dims_TD.shape[1]], -1)
    bias_GH = small.bias_TGH[t, :, :units]
    parts = [from_x[..., :dims], from_h[..., :units], bias_GH, torch.zeros_like(bias_GH)]
    flat = torch.cat([part.flatten() for part in parts]).to(dtype)
    views = flat.split([part.numel() for part in parts])
    return [view.view(-1, *part.shape[2:]) for view, part in zip(views, parts, strict=True)]


class Bucket(NamedTuple):
    """Padded texts, longest first."""

    ids_LN: Tensor
    real_LN1: Tensor
    lengths_N: Tensor  # on the host

    @staticmethod
    def of(texts: Texts, device: torch.device) -> Bucket:
        ids_LN, real_LN = texts.padded()
        return Bucket(send(ids_LN, device), send(real_LN[..., None], device), texts.lengths_N)


def run_lstm(table_UD: Tensor, weights: list[Tensor], pooled: bool, bucket: Bucket) -> Tensor:
    """One ordinary LSTM, [N, R, H], in slices of time. Each slice holds only the texts still running."""
    _, span = tile(table_UD.device)
    shape = len(bucket.lengths_N), weights[1].shape[1]
    state = [table_UD.new_zeros(1, *shape)] * 2
    last = top = total = table_UD.new_zeros(shape, dtype=torch.float32)
    for at in range(0, len(bucket.ids_LN), span):
        n = max(1, int((bucket.lengths_N > at).sum()))
        x_LND = F.embedding(bucket.ids_LN[at : at + span, :n], table_UD)
        real_LN1 = bucket.real_LN1[at : at + span, :n]
        state = [part[:, :n] for part in state]
        h_LNH, *state = torch.lstm(x_LND, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
        if pooled:
            if bucket.lengths_N[n - 1] < at + len(h_LNH):  # a text ends in this slice
                h_LNH = h_LNH * real_LN1
            top = torch.cat([top[:n].maximum(h_LNH.amax(0)), top[n:]])
            total = torch.cat([total[:n] + h_LNH.sum(0), total[n:]])
        else:
            ends_1NH = (real_LN1.sum(0, True) - 1).clamp(min=0).expand(1, n, shape[1])
            last = torch.cat([h_LNH.gather(0, ends_1NH)[0] * real_LN1[0], last[n:]])
    return torch.stack([top, total / bucket.real_LN1.sum(0).clamp(min=1)] if pooled else [last], 1)


def vendor(nets: Nets, texts: Texts, engine: Engine) -> Tensor:
    """The `torch` back end: oneDNN's or cuDNN's LSTM on each reduced network. Texts come longest first."""
    device = nets.word_TV.device
    dtype = getattr(torch, engine.precision)
    small = reduce(nets)
    count, _, widest, inputs = small.lstm_TGHK.shape
    used_U, texts = compact(texts)
    used_U = send(used_U, device)
    table_UD = nets.network.table_VD.index_select(0, used_U).float()
    size, span = tile(device)
    room = text_memory(device) // 4 // (span * 6 * dtype.itemsize * inputs)  # texts in a slice at one time
    size = max(1, min(size, room))
    buckets = [Bucket.of(texts[at : at + size], device) for at in range(0, len(texts), size)]
    apart = device.type == "cpu" and not small.lstm_TGHK.requires_grad

    def one_pass(t: int) -> Tensor:
        vectors_UD = table_UD.index_select(1, small.dims_TD[t, : int(small.dims_T[t])])
        vectors_UD = vectors_UD.mul_(nets.word_TV[t, used_U, None]).to(dtype)
        run = partial(run_lstm, vectors_UD, vendor_weights(small, t, dtype), engine.pooled)
        read_NRH = torch.cat(parallel_map(run, buckets, apart and count < CORES.count))
        return F.pad(read_NRH, (0, widest - read_NRH.shape[2]))

    reads = parallel_map(one_pass, range(count), apart and count >= CORES.count)
    return pick(torch.stack(reads), 3, small.places_TH)  # a removed unit reads another's value; its mask is 0


# ---- The Triton kernel

# A program takes TEXTS texts, and UNITS units at a time. It keeps up to HELD columns of their [x | h] on the
# chip for a whole step, and reads the rest DEPTH at a time. The other three are Triton's own options.
BLOCKS = dict(TEXTS=128, UNITS=16, HELD=256, DEPTH=32, num_warps=8, num_stages=3, maxnreg=255)


def block_settings(blocks: str) -> dict[str, int]:
    """BLOCKS, with the changes of `--blocks`."""
    valid = re.fullmatch(rf"(({'|'.join(BLOCKS)})=[1-9]\d{{0,3}}(,|$))*", blocks)
    require(valid, f"--blocks {blocks} is not NAME=NUMBER,…: the names are {', '.join(BLOCKS)}")
    chosen = BLOCKS | {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", blocks)}
    for name in filter(str.isupper, chosen):
        require(chosen[name] in (16, 32, 64, 128, 256, 512), f"--blocks: make {name} a power of 2, 16 to 512")
    return chosen


def lstm_kernel(
    words: tl.tensor, starts: tl.tensor, lengths: tl.tensor, table: tl.tensor, word_masks: tl.tensor,
    dims: tl.tensor, widths: tl.tensor, lstm: tl.tensor, bias: tl.tensor,
    inputs: tl.tensor, cells: tl.tensor, reads: tl.tensor, texts: int, vocabulary: int, table_width: int,
    D: tl.constexpr, H: tl.constexpr, POOLED: tl.constexpr, DOT: tl.constexpr,
    TEXTS: tl.constexpr, UNITS: tl.constexpr, HELD: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """One program runs one pass over one block of texts, from the first word to the last:

        for each step:
            write the masked word vectors beside the last state, in inputs[step % 2] = [x | h]
            wait for all threads, then read the first HELD columns of [x | h], once for all chunks
            for each chunk of units:
                gates = [x | h] @ lstm + bias;  update the cells and the read-out
                write the new state into inputs[1 - step % 2]

    One barrier a step is enough, because the half of `inputs` being read is never the one being written.
    A loop with a run-time bound is a `while`, as the interpreter of Triton 3.6 has no such `range`.
    """
    K: tl.constexpr = D + H
    lane = tl.arange(0, TEXTS)[:, None]
    unit = tl.arange(0, UNITS)[None, :]
    gate = tl.arange(0, 4 * UNITS)[None, :]  # a chunk's four gates are adjacent rows of `lstm`
    held = tl.arange(0, HELD)
    depth = tl.arange(0, DEPTH)

    program = tl.program_id(0).to(tl.int64)
    blocks = tl.cdiv(texts, TEXTS)
    t = program // blocks  # a pass's blocks are neighbours, so its weights stay in the L2 cache
    text = program % blocks * TEXTS + lane
    start = tl.load(starts + text, text < texts, 0)
    length = tl.load(lengths + text, text < texts, 0)
    longest = tl.max(length)
    share = 1 / tl.maximum(length, 1)  # of a word in its text's mean
    width = tl.load(widths + t)
    lstm += t * 4 * H * K
    bias += t * 4 * H
    inputs += program * 2 * TEXTS * K
    cells += program * TEXTS * H
    reads += program * TEXTS * (1 + POOLED) * H

    step = 0
    while step < longest:
        now = inputs + step % 2 * TEXTS * K
        then = inputs + (1 - step % 2) * TEXTS * K
        word = tl.load(words + start + step, step < length, 0).to(tl.int64)
        keep = tl.load(word_masks + t * vocabulary + word)
        for d in range(0, D, DEPTH):
            column = d + depth[None, :]
            dim = tl.load(dims + t * D + column, column < D, 0)
            x = keep * tl.load(table + word * table_width + dim)
            tl.store(now + lane * K + column, x, column < D)
        tl.debug_barrier()
        xh = tl.load(now + lane * K + held[None, :])
        chunk = 0
        while chunk * UNITS < width:
            rows = chunk * 4 * UNITS + gate
            units = chunk * UNITS + unit
            z = tl.dot(xh, tl.load(lstm + rows * K + held[:, None]), input_precision=DOT)
            for k in range(HELD, K, DEPTH):
                left = tl.load(now + lane * K + k + depth[None, :])
                right = tl.load(lstm + rows * K + k + depth[:, None])
                z = tl.dot(left, right, z, input_precision=DOT)
            z += tl.load(bias + rows)
            ig, fo = tl.split(tl.permute(tl.reshape(z, (TEXTS, 2, 2, UNITS)), (0, 3, 1, 2)))
            i, g = tl.split(ig)
            f, o = tl.split(fo)
            c = tl.load(cells + lane * H + units)
            c = tl.sigmoid(f) * c + tl.sigmoid(i) * (2 * tl.sigmoid(2 * g) - 1)  # that is tanh(g)
            h = tl.sigmoid(o) * (2 * tl.sigmoid(2 * c) - 1)
            tl.store(cells + lane * H + units, c)
            tl.store(then + lane * K + D + units, h)
            read = reads + lane * (1 + POOLED) * H + units
            if POOLED:
                h = tl.where(step < length, h, 0)
                tl.store(read, tl.maximum(tl.load(read), h))
                tl.store(read + H, tl.load(read + H) + h * share)
            else:
                tl.store(read, h, step == length - 1)
            chunk += 1
        step += 1


@cache
def jitted_kernel() -> Any:
    return triton.jit(lstm_kernel, do_not_specialize=["texts", "vocabulary", "table_width"])


def kernel_constants(small: Reduced, engine: Engine) -> dict[str, Any]:
    """What the kernel is compiled for. The widths are rounded up, so that few variants serve all draws."""
    blocks = block_settings(engine.blocks)
    chunk, held, depth = blocks["UNITS"], blocks["HELD"], blocks["DEPTH"]
    dims = small.dims_TD.shape[1]
    units = small.lstm_TGHK.shape[2]
    exact = engine.precision == "float32"
    if exact:  # tf32x3 has float32's accuracy, but splits each number in two, so fewer fit in registers
        held //= 8
        depth = max(16, depth // 2)
    elif dims + units > 384:  # much of [x | h] is read again for each chunk, so fewer chunks save more
        held //= 8
        chunk *= 2
    D = dims + -dims % chunk
    K = D + units + -(D + units) % max(64, depth, chunk)
    held = min(max(held, depth), 2 ** int(math.log2(K)))  # a tile's side is a power of 2
    registers = min(blocks["maxnreg"], 2048 // blocks["num_warps"])  # a multiprocessor has 2,048 x 32
    sizes = dict(D=D, H=K - D, UNITS=chunk, HELD=held, DEPTH=depth, maxnreg=registers)
    return blocks | sizes | dict(POOLED=int(engine.pooled), DOT="tf32x3" if exact else "tf32")


def kernel_arguments(nets: Nets, small: Reduced, texts: Texts, engine: Engine) -> dict[str, Any]:
    """Pack the reduced networks into whole blocks, and make the kernel's scratch memory."""
    constants = kernel_constants(small, engine)
    D, H = constants["D"], constants["H"]
    count, dims = small.dims_TD.shape
    units = small.lstm_TGHK.shape[2]
    dtype = getattr(torch, engine.precision)
    from_x, from_h = small.lstm_TGHK.to(dtype).split([dims, units], 3)
    lstm_TGHK = torch.cat([F.pad(from_x, (0, D - dims)), F.pad(from_h, (0, H - units))], 3)

    def chunked(weights_TGHK: Tensor) -> Tensor:
        padded = F.pad(weights_TGHK, (0, 0, 0, H - units))
        return padded.unflatten(2, (-1, constants["UNITS"])).transpose(1, 2).contiguous()

    table_VD = nets.network.table_VD
    sent = partial(send, device=table_VD.device)
    texts = packed(texts)
    slots = len(texts) + -len(texts) % constants["TEXTS"]
    return constants | dict(
        words=sent(texts.words.int()),
        starts=sent(texts.starts_N.int()),
        lengths=sent(texts.lengths_N.int()),
        table=table_VD.contiguous(),
        word_masks=nets.word_TV,
        dims=F.pad(small.dims_TD.int(), (0, D - dims)),
        widths=sent(small.units_T.int()),
        lstm=chunked(lstm_TGHK),
        bias=chunked(small.bias_TGH[..., None]),
        inputs=nets.word_TV.new_zeros(count, slots, 2, D + H, dtype=dtype),
        cells=nets.word_TV.new_zeros(count, slots, H),
        reads=nets.word_TV.new_zeros(count, slots, 1 + engine.pooled, H),
        texts=len(texts),
        vocabulary=len(table_VD),
        table_width=table_VD.shape[1],
    )


def fused(nets: Nets, texts: Texts, engine: Engine) -> Tensor:
    """The `triton` back end: all passes over all texts in one launch."""
    small = reduce(nets)
    arguments = kernel_arguments(nets, small, texts, engine)
    count, slots, _, _ = arguments["reads"].shape
    jitted_kernel()[(count * slots // arguments["TEXTS"],)](**arguments)
    return pick(arguments["reads"][:, : len(texts)], 3, small.places_TH)


def gpu_number(device: str) -> int:
    """The GPU that `cuda:N` names. Otherwise each rank of torchrun takes its own."""
    return int(device.partition(":")[2] or int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())


def missing_for_kernel() -> str | None:
    """The first thing that the kernel needs beyond CUDA, and this machine lacks."""
    if (capability := torch.cuda.get_device_capability()) < (8, 0):
        return "compute capability 8.0, and this GPU has {}.{}".format(*capability)
    if platform.system() == "Windows":
        return None if "tl" in globals() else "Triton, which has no official build for Windows; WSL has one"
    if "tl" not in globals():
        return "Triton, and `import triton` fails"
    if not any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"])):
        return "a C compiler for Triton's launcher: gcc, clang or $CC"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Python.h for Triton's launcher, from a package such as python3-dev"
    return None


# ---- The C kernel: the Triton kernel's twin for a CPU

# One call of `lstm_kernel` runs one pass over some texts, longest first:
#
#     remove what the masks drop, and pack the other weights in chunks of UNITS units
#     for each block of TEXTS texts, for each step:
#         every SPAN steps, add x @ lstm + bias to `products` for those coming words that it lacks
#         for each chunk of units, for each tile of the texts still running:
#             gates = products[word] + h @ lstm;  update the cells and the read-out
#             write the new state into inputs[1 - step % 2]
#
# With BITS under 32 both products are in integers, of which a processor multiplies more at a time. Each of a
# text's numbers is computed in one order, whatever the other texts and the threads. In a training the pass
# leaves its gates on a tape, and `lstm_gradient` goes back through them.
C_BLOCKS = dict(TEXTS=48, UNITS=16, SPAN=16)
C_KERNEL = r"""
#include <math.h>
#include <stdint.h>
#include <string.h>

// All that differs between processors. A vector has LANES floats, and a text STRIP vectors in registers.
// MIN and MAX give b if either is NaN. ADD_PRODUCTS adds the products of each lane's integers to its sum.
#if __AVX512VNNI__
#include <immintrin.h>
enum { LANES = 16, STRIP = 4 };
#define MIN _mm512_min_ps
#define MAX _mm512_max_ps
#define ADD_PRODUCTS(sum, a, b) \
    (ints)(BITS == 8 ? _mm512_dpbusd_epi32 : _mm512_dpwssd_epi32)((__m512i)sum, (__m512i)a, (__m512i)b)
#elif __AVX2__
#include <immintrin.h>
enum { LANES = 8, STRIP = 2 };
#define MIN _mm256_min_ps
#define MAX _mm256_max_ps
#define ADD_PRODUCTS(sum, a, b) sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b)
#else
enum { LANES = 4, STRIP = 2 };
#define WHERE(mask, a, b) (floats)(((mask) & (ints)(a)) | (~(mask) & (ints)(b)))
#define MIN(a, b) WHERE((a) < (b), a, b)
#define MAX(a, b) WHERE((a) > (b), a, b)
#endif

// An input x in [-1, 1] is stored as ZERO + ONE * x, and a weight is at most LARGEST.
#if BITS == 8
typedef int8_t number;
enum { ZERO = 128, ONE = 127, LARGEST = 127 };  // the instruction reads these inputs as unsigned
#elif BITS == 16
typedef int16_t number;
enum { ZERO = 0, ONE = 4096, LARGEST = 32767 };
#else
typedef float number;
enum { ZERO = 0, ONE = 1, LARGEST = 1 };
#endif

enum { PACK = 32 / BITS };  // numbers in a lane
enum { GATES = 4 * UNITS };  // columns of a chunk: its units' i, then their f, g and o
enum { TILE = 6 };  // rows that share each load of the weights
enum { WORDS = 128 };  // of the tape, that the cache holds at a time
_Static_assert(TEXTS % TILE == 0, "a block is made of whole tiles");
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef number numbers __attribute__((vector_size(sizeof(number) * LANES), aligned(1)));
typedef intptr_t size;
#define AT(pointer) (*(floats *)(pointer))
#define ALL(value) ((value) - (floats){0})
#define INLINE static inline __attribute__((always_inline))

typedef struct {  // weights in chunks; a column gives (its offset + the sum of its products) * its scale
    number *weights;
    int32_t *offsets;
    float *scales;
} Packed;

typedef struct {  // `c_arguments` has these in the same order, with their shapes
    const int64_t *words, *starts, *lengths;
    const void *table;
    const float *halves;  // if the table is of float16s, the value of each; else null
    const float *word_masks, *vector_masks, *state_masks, *output_masks, *lstm, *bias;
    float *reads;
    int32_t *kept;  // the columns of `lstm` that stay, as [h | x]
    int32_t *slots;  // each word's row of `products`, or 0
    Packed from_x, from_h;
    float *masks, *biases;  // of the kept columns; of the chunks' columns
    float *vector, *products, *cells, *block_reads;
    number *x, *inputs;
    float *tape_gates, *tape_cells, *tape_states, *tape_inputs, *backwards;  // null unless it trains
    float *d_gates, *d_states, *d_reads, *d_lstm, *d_bias, *d_vectors;  // gradients
    size texts, vocabulary, table_width, all_units, pooled, capacity;
    size units, dims;  // the units and the vectors' elements that stay
    size H, D, K;  // those two in whole chunks, and their sum
    size filled;  // rows of `products` in use, up to `capacity`
} Pass;

INLINE size least(size a, size b) { return a < b ? a : b; }

INLINE size whole_chunks(size count) { return (count + UNITS - 1) / UNITS * UNITS; }

INLINE floats tanh_of(floats x) {  // ratios of polynomials, fitted to within 5e-5 and 1e-7
    floats limit = ALL(BITS < 32 ? 5.0f : 8.5f);
    x = MAX(-limit, MIN(limit, x));
    floats s = x * x;
    if (BITS < 32)
        return x * (1 + s * (0.102492f + s * 6.71843e-4f)) / (1 + s * (0.435559f + s * 0.0128365f));
    floats above = 1 + s * (0.134125085f + s * (3.53315425e-3f + s * (2.12369611e-5f + s * 1.42502667e-8f)));
    floats below = 1 + s * (0.467458322f + s * (2.60194178e-2f + s * (3.34744909e-4f + s * 8.13724635e-7f)));
    return x * above / below;
}

INLINE floats sigmoid(floats x) { return 0.5f + 0.5f * tanh_of(0.5f * x); }

INLINE numbers rounded(floats x, int one, int zero) {  // zero + one * x, for x in [-1, 1]; NaN counts as -1
    if (BITS == 32) return __builtin_convertvector(x, numbers);
    ints raised = __builtin_convertvector(MAX((float)one * x + (one + 0.5f), ALL(0)), ints);
    return __builtin_convertvector(raised - one + zero, numbers);
}

// z[n][column] = the sum over k of left[n * across + k * along] * right[k * down + column]
INLINE void dot(float z[][GATES], const float *left, size across, size along, const float *right, size down,
                size depth, int rows, int columns) {
    for (int column = 0; column < columns; column += STRIP * LANES) {
        int strip = least(STRIP, columns / LANES);
        floats sums[TILE][STRIP] = {0};
        for (size k = 0; k < depth; k++)
            for (int n = 0; n < rows; n++)
                for (int v = 0; v < strip; v++)
                    sums[n][v] += left[n * across + k * along] * AT(right + k * down + column + v * LANES);
        for (int n = 0; n < rows; n++)
            for (int v = 0; v < strip; v++) AT(z[n] + column + v * LANES) = sums[n][v];
    }
}

// z = inputs @ lstm, for the chunk that starts at a column. A lane takes PACK products at a time.
INLINE void gates_dot(float z[][GATES], const number *inputs, size stride, size depth,
                      Packed lstm, size chunk, int rows) {
    const number *weights = lstm.weights + chunk * stride;
#if BITS == 32
    dot(z, inputs, stride, 1, weights, GATES, depth, rows, GATES);
#else
    for (int column = 0; column < GATES; column += STRIP * LANES) {
        ints sums[TILE][STRIP];
        for (int n = 0; n < rows; n++)
            for (int v = 0; v < STRIP; v++) sums[n][v] = ((ints *)(lstm.offsets + chunk + column))[v];
        for (size k = 0; k < depth; k += PACK)
            for (int n = 0; n < rows; n++) {
                ints left = (ints){0} + *(const int32_t *)(inputs + n * stride + k);
                const ints *right = (const ints *)(weights + k * GATES + column * PACK);
                for (int v = 0; v < STRIP; v++) sums[n][v] = ADD_PRODUCTS(sums[n][v], left, right[v]);
            }
        for (int n = 0; n < rows; n++)
            for (int v = 0; v < STRIP; v++) {
                floats scale = AT(lstm.scales + chunk + column + v * LANES);
                AT(z[n] + column + v * LANES) = __builtin_convertvector(sums[n][v], floats) * scale;
            }
    }
#endif
}

// The row of `lstm` behind a column of the chunks, or -1 if the column only fills up its chunk.
INLINE size row_of(const Pass *p, size column) {
    size unit = column / GATES * UNITS + column % UNITS;
    return unit < p->units ? column % GATES / UNITS * p->all_units + p->kept[unit] - p->table_width : -1;
}

// Fill `vector` up to whole chunks with zeros. Give its largest magnitude, or NaN if one is not finite.
INLINE float magnitude(const Pass *p, size count) {
    memset(p->vector + count, 0, UNITS * sizeof(float));
    if (BITS == 32) return 1;
    floats tops = ALL(1e-30f);
    for (size k = 0; k < count; k += LANES) {
        floats x = AT(p->vector + k);
        tops = MAX(MAX(x, -x), tops + 0 * x);
    }
    float top = 0;
    for (int lane = 0; lane < LANES; lane++) top = tops[lane] > top || isnan(tops[lane]) ? tops[lane] : top;
    return top;
}

// Write the weights of a row that stay, from the `first` of `kept` on, into a column.
// As integers they add up to less than 2^19, and no input passes 2^12, so no sum of products can overflow.
static void pack(const Pass *p, const float *row, size first, size count, Packed to, size column) {
    for (size k = 0; k < count; k++) p->vector[k] = row[p->kept[first + k]] * p->masks[first + k];
    float top = magnitude(p, count);
    int largest = least(LARGEST, (1 << 19) / (count + 1));
    number *weights = to.weights + column / GATES * GATES * whole_chunks(count) + column % GATES * PACK;
    ints totals = {0};
    for (size k = 0; k < count; k += LANES) {
        numbers packed = rounded(AT(p->vector + k) / top, largest, 0);
        if (ZERO) totals += __builtin_convertvector(packed, ints);
        for (int at = 0; at < LANES; at += PACK)
            memcpy(weights + (k + at) * GATES, (number *)&packed + at, 4);
    }
    for (int lane = 0; lane < LANES; lane++) to.offsets[column] -= ZERO * totals[lane];
    to.scales[column] = top / largest / ONE;
}

static void reduce(Pass *p) {
    for (size u = 0; u < p->all_units; u++)
        if (p->state_masks[u] || p->output_masks[u]) {
            p->kept[p->units] = p->table_width + u;
            p->masks[p->units++] = p->state_masks[u];
        }
    size H = p->H = whole_chunks(p->units);
    for (size d = 0; d < p->table_width; d++)
        if (p->vector_masks[d]) {
            p->kept[H + p->dims] = d;
            p->masks[H + p->dims++] = p->vector_masks[d];
        }
    p->D = whole_chunks(p->dims);
    p->K = H + p->D;
    memset(p->from_x.weights, 0, 4 * H * p->D * sizeof(number));
    memset(p->from_h.weights, 0, 4 * H * H * sizeof(number));
    for (size column = 0; column < 4 * H; column++) {
        size row = row_of(p, column);
        if (row < 0) continue;
        const float *weights = p->lstm + row * (p->table_width + p->all_units);
        pack(p, weights, 0, p->units, p->from_h, column);
        pack(p, weights, H, p->dims, p->from_x, column);
        p->biases[column] = p->bias[row];
    }
}

INLINE void load_vector(const Pass *p, size word, float *restrict x) {
    const uint16_t *halves = (const uint16_t *)p->table + word * p->table_width;
    const float *singles = (const float *)p->table + (p->halves ? 0 : word * p->table_width);
    const int32_t *dims = p->kept + p->H;
    float keep = p->word_masks[word];
    for (size d = 0; d < p->dims; d++)
        x[d] = keep * (p->halves ? p->halves[halves[dims[d]]] : singles[dims[d]]);
}

static void add_products(const Pass *p, const int64_t *words, size count) {
    float z[TILE][GATES], scales[TEXTS];
    for (size n = 0; n < count; n++) {
        load_vector(p, words[n], p->vector);
        scales[n] = magnitude(p, p->dims);
        for (size d = 0; d < p->D; d += LANES)
            *(numbers *)(p->x + n * p->D + d) = rounded(AT(p->vector + d) / scales[n], ONE, ZERO);
    }
    for (size column = 0; column < 4 * p->H; column += GATES)
        for (size first = 0; first < count; first += TILE) {
            gates_dot(z, p->x + first * p->D, p->D, p->dims, p->from_x, column, TILE);
            for (size n = first; n < least(first + TILE, count); n++) {
                float *product = p->products + p->slots[words[n]] * 4 * p->H + column;
                for (int at = 0; at < GATES; at += LANES)
                    AT(product + at) = scales[n] * AT(z[n - first] + at) + AT(p->biases + column + at);
            }
        }
}

// Find the rows of `products` for the next SPAN words of each text. Dropped words share row 0, the bias.
static void look_up(Pass *p, size first, size running, size step, int32_t rows[SPAN][TEXTS]) {
    if (p->filled + SPAN * TEXTS > p->capacity) {  // it is full, and begins again
        memset(p->slots, 0, p->vocabulary * sizeof(int32_t));
        p->filled = 1;
    }
    int64_t missing[SPAN * TEXTS];
    size count = 0, bytes = p->table_width * (p->halves ? 2 : 4);
    for (size n = 0; n < running; n++)
        for (size ahead = 0; ahead < least(SPAN, p->lengths[first + n] - step); ahead++) {
            size word = p->words[p->starts[first + n] + step + ahead];
            if (!p->slots[word] && p->word_masks[word]) {
                p->slots[word] = p->filled++;
                missing[count++] = word;
                for (size at = 0; at < bytes; at += 64)
                    __builtin_prefetch((char *)p->table + word * bytes + at);
            }
            rows[ahead][n] = p->slots[word];
        }
    for (size at = 0; at < count; at += TEXTS) add_products(p, missing + at, least(TEXTS, count - at));
}

// One step of one chunk (eq. 3.47 to 3.52), for a tile of texts. A `seat` is a text's place in its block.
__attribute__((noinline))  // inlined, gcc keeps the sums of the AVX2 form in memory, at half the speed
static void step_on(const Pass *p, size first, size step, size unit, int32_t *rows, size seat, int count) {
    size H = p->H, pooled = p->pooled;
    number *now = p->inputs + step % 2 * TEXTS * H, *then = p->inputs + (1 - step % 2) * TEXTS * H;
    float *cells = p->cells, *reads = p->block_reads;
    float z[TILE][GATES], *products[TILE];
    for (int n = 0; n < count; n++) {
        products[n] = p->products + rows[seat + n] * 4 * H + 4 * unit;
        for (int gate = 0; gate < GATES; gate += UNITS) __builtin_prefetch(products[n] + gate);
    }
    if (count == TILE)
        gates_dot(z, now + seat * H, H, p->units, p->from_h, 4 * unit, TILE);
    else
        for (int n = 0; n < count; n++)
            gates_dot(z + n, now + (seat + n) * H, H, p->units, p->from_h, 4 * unit, 1);
    for (int n = 0; n < count; n++)  // in two loops, so that the processor overlaps the tile's texts
        for (int at = 0; at < GATES; at += LANES) {
            floats sum = AT(z[n] + at) + AT(products[n] + at);
            AT(z[n] + at) = at / UNITS == 2 ? tanh_of(sum) : sigmoid(sum);
        }
    for (int n = 0; n < count; n++)
        for (int u = 0; u < UNITS; u += LANES) {
            size at = (seat + n) * H + unit + u;
            floats i = AT(z[n] + u), f = AT(z[n] + UNITS + u), g = AT(z[n] + 2 * UNITS + u);
            floats c = AT(cells + at) = f * AT(cells + at) + i * g;
            floats h = AT(z[n] + 3 * UNITS + u) * tanh_of(c);
            *(numbers *)(then + at) = rounded(h, ONE, ZERO);
            if (pooled) AT(reads + TEXTS * H + at) += h;
            if (pooled) h = MAX(AT(reads + at), h);
            AT(reads + at) = h;
        }
    for (int n = 0; BITS == 32 && p->tape_gates && n < count; n++) {
        size word = p->starts[first + seat + n] + step, at = (seat + n) * H + unit;
        memcpy(p->tape_gates + word * 4 * H + 4 * unit, z[n], sizeof z[n]);
        memcpy(p->tape_cells + word * H + unit, cells + at, UNITS * sizeof(float));
        memcpy(p->tape_states + word * H + unit, then + at, UNITS * sizeof(float));
    }
}

// Where a text's read-out has one of the units that stay. Its mean is `all_units` further on.
INLINE size place_of(const Pass *p, size text, size unit) {
    return text * (1 + p->pooled) * p->all_units + p->kept[unit] - p->table_width;
}

static void run_block(Pass *p, size first, size count) {
    size H = p->H, running = count;
    const int64_t *lengths = p->lengths + first;
    int32_t rows[SPAN][TEXTS];
    memset(p->inputs, ZERO, TEXTS * H * sizeof(number));
    memset(p->cells, 0, TEXTS * H * sizeof(float));
    memset(p->block_reads, 0, 2 * TEXTS * H * sizeof(float));
    for (size step = 0; step < lengths[0]; step++) {
        while (lengths[running - 1] <= step) running--;
        if (step % SPAN == 0) look_up(p, first, running, step, rows);
        for (size unit = 0; unit < H; unit += UNITS)
            for (size seat = 0; seat < running; seat += TILE)
                step_on(p, first, step, unit, rows[step % SPAN], seat, least(TILE, running - seat));
    }
    for (size n = 0; n < count && lengths[n]; n++)
        for (size u = 0; u < p->units; u++) {
            float *read = p->reads + place_of(p, first + n, u);
            read[0] = p->block_reads[n * H + u];
            if (p->pooled) read[p->all_units] = p->block_reads[(TEXTS + n) * H + u] / lengths[n];
        }
}

void lstm_kernel(Pass *p) {
    reduce(p);
    memcpy(p->products, p->biases, 4 * p->H * sizeof(float));
    p->filled = 1;
    for (size first = 0; first < p->texts; first += TEXTS)
        run_block(p, first, least(TEXTS, p->texts - first));
}

#if BITS == 32
// The chain rule through one text's step. The gates on the tape become their own gradients, and the block's
// scratch memory has new uses. Of the steps that tie for a maximum, the last takes its gradient.
static void step_back(const Pass *p, size text, size seat, size step) {
    size H = p->H, word = p->starts[text] + step, length = p->lengths[text];
    float *d_h = p->d_states + seat * p->K, *d_c = p->cells + seat * H;
    float *d_top = p->block_reads + seat * H, *d_mean = d_top + TEXTS * H;
    float *gates = p->tape_gates + word * 4 * H, *top = p->inputs + seat * H;
    for (size u = 0; step == length - 1 && u < p->units; u++) {  // the gradient of the read-out comes in here
        size place = place_of(p, text, u);
        (p->pooled ? d_top : d_h)[u] = p->d_reads[place];
        d_mean[u] = p->pooled ? p->d_reads[place + p->all_units] / length : 0;
        top[u] = p->reads[place];
    }
    for (size u = 0; u < H; u += LANES) {
        float *z = gates + u / UNITS * GATES + u % UNITS;
        floats i = AT(z), f = AT(z + UNITS), g = AT(z + 2 * UNITS), o = AT(z + 3 * UNITS);
        floats squashed = tanh_of(AT(p->tape_cells + word * H + u)), c_before = {0}, h_before = {0};
        if (step) c_before = AT(p->tape_cells + (word - 1) * H + u);
        if (step) h_before = AT(p->tape_states + (word - 1) * H + u);
        AT(p->tape_inputs + word * p->K + u) = h_before;
        ints is_top = AT(p->tape_states + word * H + u) == AT(top + u);
        floats taken = (floats)(is_top & (ints)AT(d_top + u));
        AT(d_top + u) -= taken;
        floats dh = AT(d_h + u) + AT(d_mean + u) + taken;
        floats dc = AT(d_c + u) + dh * o * (1 - squashed * squashed);
        AT(z) = dc * g * i * (1 - i);
        AT(z + UNITS) = dc * c_before * f * (1 - f);
        AT(z + 2 * UNITS) = dc * i * (1 - g * g);
        AT(z + 3 * UNITS) = dh * squashed * o * (1 - o);
        AT(d_c + u) = dc * f;
    }
    memcpy(p->d_gates + seat * 4 * H, gates, 4 * H * sizeof(float));
    load_vector(p, p->words[word], p->tape_inputs + word * p->K + H);
}

static void back_block(const Pass *p, size first, size count) {
    size H = p->H, K = p->K, running = 0;
    float z[TILE][GATES];
    memset(p->d_states, 0, TEXTS * K * sizeof(float));
    memset(p->cells, 0, TEXTS * H * sizeof(float));
    memset(p->block_reads, 0, 2 * TEXTS * H * sizeof(float));
    for (size step = p->lengths[first] - 1; step >= 0; step--) {
        while (running < count && p->lengths[first + running] > step) running++;
        for (size seat = 0; seat < running; seat++) step_back(p, first + seat, seat, step);
        for (size k = 0; k < (p->d_vectors ? K : H); k += UNITS)  // d[h | x] = d_gates @ lstm
            for (size seat = 0; seat < running; seat += TILE) {
                const float *d_gates = p->d_gates + seat * 4 * H, *lstm = p->backwards + k * 4 * H;
                dot(z, d_gates, 4 * H, 1, lstm, UNITS, 4 * H, TILE, UNITS);
                for (size n = 0; n < least(TILE, running - seat); n++)
                    memcpy(p->d_states + (seat + n) * K + k, z[n], UNITS * sizeof(float));
            }
        for (size seat = 0; p->d_vectors && seat < running; seat++) {
            size word = p->starts[first + seat] + step;
            float keep = p->word_masks[p->words[word]], *d_vector = p->d_vectors + word * p->table_width;
            for (size k = H; k < H + p->dims; k++) d_vector[p->kept[k]] = keep * p->d_states[seat * K + k];
        }
    }
}

// d_lstm = [h | x].T @ d_gates, for the chunk that starts at a column.
static void sum_over_words(const Pass *p, size chunk) {
    size words = p->starts[p->texts - 1] + p->lengths[p->texts - 1], inputs = p->H + p->dims;
    float z[TILE][GATES], one = 1;
    float (*sums)[GATES] = (float (*)[GATES])p->backwards;  // the weights there are no longer needed
    memset(sums, 0, (inputs + TILE) * sizeof *sums);
    for (size word = 0; word < words; word += WORDS) {
        size depth = least(WORDS, words - word);
        const float *d_gates = p->tape_gates + word * 4 * p->H + chunk;
        for (size k = 0; k < inputs; k += TILE) {
            dot(z, p->tape_inputs + word * p->K + k, 1, p->K, d_gates, 4 * p->H, depth, TILE, GATES);
            for (int n = 0; n < least(TILE, inputs - k); n++)
                for (int at = 0; at < GATES; at += LANES) AT(sums[k + n] + at) += AT(z[n] + at);
        }
        dot(z, &one, 0, 0, d_gates, 4 * p->H, depth, 1, GATES);  // the bias, whose input is 1
        for (int at = 0; at < GATES; at += LANES) AT(sums[inputs] + at) += AT(z[0] + at);
    }
    for (int at = 0; at < GATES; at++) {
        size row = row_of(p, chunk + at);
        if (row < 0) continue;
        float *d_row = p->d_lstm + row * (p->table_width + p->all_units);
        for (size k = 0; k < p->units; k++) d_row[p->kept[k]] = sums[k][at] * p->masks[k];
        for (size k = p->H; k < inputs; k++) d_row[p->kept[k]] = sums[k][at] * p->masks[k];
        p->d_bias[row] = sums[inputs][at];
    }
}

void lstm_gradient(const Pass *p) {
    for (size column = 0; column < 4 * p->H; column++) {  // the weights again, packed for the way back
        size row = row_of(p, column);
        const float *weights = p->lstm + (row < 0 ? 0 : row) * (p->table_width + p->all_units);
        for (size k = 0; k < p->K; k += UNITS) {
            float *restrict to = p->backwards + k * 4 * p->H + column * UNITS;
            for (int u = 0; u < UNITS; u++) to[u] = row < 0 ? 0 : weights[p->kept[k + u]] * p->masks[k + u];
        }
    }
    for (size first = 0; first < p->texts; first += TEXTS)
        back_block(p, first, least(TEXTS, p->texts - first));
    memset(p->d_lstm, 0, 4 * p->all_units * (p->table_width + p->all_units) * sizeof(float));
    for (size chunk = 0; chunk < 4 * p->H; chunk += GATES) sum_over_words(p, chunk);
}
#endif
"""
BITS = {"int8": 8, "int16": 16, "float32": 32}
PRODUCTS_BYTES = 2**23  # for each core


def run_compiler(*words: object, source: str = "") -> str:
    """What the C compiler prints for this source, with the kernel's options for this processor."""
    compiler, *given = shlex.split(os.environ.get("CC") or "cc")
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    options = [*native, "-O3", "-fno-strict-aliasing", *given, *map(str, words)]
    done = subprocess.run([compiler, *options, "-x", "c", "-"], input=source.encode(), capture_output=True)
    if done.returncode:
        raise OSError(f"{compiler} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


@cache
def c_target() -> str:
    """The compiler's own macros, which name its release and every instruction set that it uses here."""
    return run_compiler("-dM", "-E")


def c_precisions() -> list[str]:
    """Those that this processor has instructions for, the fastest first."""
    needs = {"int8": "__AVX512VNNI__", "int16": "__AVX2__", "float32": ""}
    return [precision for precision, macro in needs.items() if macro in c_target()]


def cache_folder(name: str) -> Path:
    """A private folder for files that can be made again, and so are safe to delete."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dal" / name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


@cache
def c_library(precision: str) -> ctypes.CDLL:
    """The kernel, built on first use under a name that tells processors and compilers apart."""
    constants = [f"-D{name}={value}" for name, value in (C_BLOCKS | dict(BITS=BITS[precision])).items()]
    folder = cache_folder("kernels")
    private = folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o022
    require(private, f"needs a private cache, and other users could change {folder}")
    name = digest(C_KERNEL, constants, c_target(), os.environ.get("CC"))[:16]
    for library in folder.glob(f"{name}-*.so"):
        if library.stem == f"{name}-{digest(library.read_bytes())[:16]}":  # a damaged one would crash dal
            return ctypes.CDLL(str(library))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # other processes see it whole or not at all
        built = Path(scratch, "kernel.so")
        run_compiler(*constants, "-shared", "-fPIC", "-o", built, source=C_KERNEL)
        return ctypes.CDLL(str(built.replace(folder / f"{name}-{digest(built.read_bytes())[:16]}.so")))


@cache
def float16_values() -> Tensor:
    return torch.arange(2**16).short().view(torch.float16).float()


def c_arguments(nets: Nets, t: int, texts: Texts, read_NRH: Tensor, training: bool) -> dict[str, Any]:
    """The kernel's `Pass`: its inputs, scratch memory for the widest network, and its sizes. 0 is null."""
    table_VD, lstm, _ = nets.network
    (V, width), (N, R, units) = table_VD.shape, read_NRH.shape
    block, chunk, span = C_BLOCKS["TEXTS"], C_BLOCKS["UNITS"], C_BLOCKS["SPAN"]
    D, H = width + -width % chunk, units + -units % chunk
    words = len(texts.words)
    capacity = 1 + block * span + min(words, PRODUCTS_BYTES // (16 * H))
    zeros = partial(torch.zeros, dtype=torch.float32)  # also for integers, which are no wider
    unset = partial(torch.empty, dtype=torch.float32)
    tape, sums = (unset, zeros) if training else [lambda *shape: 0] * 2
    return dict(
        words=texts.words, starts=texts.starts_N, lengths=texts.lengths_N,
        table=table_VD, halves=float16_values() if table_VD.dtype == torch.float16 else 0,
        word_masks=nets.word_TV[t], vector_masks=nets.vector_TD[t], state_masks=nets.state_TH[t],
        output_masks=nets.output_TH[t], lstm=lstm.weight[t], bias=lstm.bias[t], reads=read_NRH,
        kept=zeros(H + D), slots=zeros(V),
        from_x=unset(D, 4 * H), x_offsets=zeros(4 * H), x_scales=zeros(4 * H),
        from_h=unset(H, 4 * H), h_offsets=zeros(4 * H), h_scales=zeros(4 * H),
        masks=zeros(H + D), biases=zeros(4 * H), vector=unset(H + D), products=unset(capacity, 4 * H),
        cells=unset(block, H), block_reads=unset(2, block, H), x=zeros(block, D), inputs=unset(2, block, H),
        tape_gates=tape(words, 4 * H), tape_cells=tape(words, H), tape_states=tape(words, H),
        tape_inputs=tape(words, H + D), backwards=tape(H + D + chunk, 4 * H),
        d_gates=sums(block, 4 * H), d_states=tape(block, H + D), d_reads=tape(N, R, units),
        d_lstm=0, d_bias=0, d_vectors=sums(words, width) if table_VD.requires_grad else 0,
        texts=N, vocabulary=V, table_width=width, all_units=units, pooled=R - 1, capacity=capacity,
        units=0, dims=0, H=0, D=0, K=0, filled=0,
    )  # fmt: skip


def as_struct(arguments: dict[str, Any]) -> Any:
    """Addresses and sizes, side by side. It keeps their tensors alive, as `tensors`."""
    tensors = {name: value.contiguous() for name, value in arguments.items() if isinstance(value, Tensor)}
    values = arguments | {name: tensor.data_ptr() for name, tensor in tensors.items()}
    struct: Any = (ctypes.c_ssize_t * len(values))(*values.values())
    struct.tensors = tensors
    return struct


def checked_shares(nets: Nets, texts: Texts, count: int) -> list[tuple[slice, Texts]]:
    """Up to `count` stretches of the texts, with about as many words each. C itself checks nothing."""
    table_VD, lstm, _ = nets.network
    (V, D), (T, H) = table_VD.shape, nets.state_TH.shape
    shapes = [(T, V), (T, D), (T, H), (T, H), (T, 4, H, D + H), (T, 4, H)]
    for tensor, shape in zip([*nets[1:], lstm.weight, lstm.bias], shapes, strict=True):
        require(tensor.is_cpu and tensor.dtype == torch.float32, "the kernel takes float32 on a CPU")
        require(tensor.shape == shape, "the network's shapes do not fit each other")
    require(table_VD.dtype in (torch.float32, torch.float16), "the kernel's table is float32 or float16")
    words = packed(texts).words.long()  # which refuses a start or a length outside `texts.words`
    require(0 <= words.min() and words.max() < V, "a word's id is outside the table")
    lengths_N = texts.lengths_N.long()
    require((np.diff(lengths_N.numpy()) <= 0).all(), "the kernel takes texts longest first")
    starts = np.append(0, lengths_N.numpy().cumsum())
    cuts = starts.searchsorted(np.arange(count) * starts[-1] // count).tolist()
    return [
        (slice(first, end), Texts.of(words[starts[first] : starts[end] + 1], lengths_N[first:end]))
        for first, end in itertools.pairwise(sorted({*cuts, len(texts)}))
    ]


class CompiledTraining(torch.autograd.Function):
    """The kernel with its gradients. Those are sums over S shares of the texts: two, whatever the cores."""

    @staticmethod
    def forward(ctx: Any, nets: Nets, texts: Texts, reads_TNRH: Tensor, *weights: Tensor) -> Tensor:
        ctx.table_VD, lstm_TGHK, bias_TGH = weights
        shares = checked_shares(nets, texts, 2)
        ctx.d_lstm_STGHK = lstm_TGHK.new_empty(len(shares), *lstm_TGHK.shape)
        ctx.d_bias_STGH = bias_TGH.new_zeros(len(shares), *bias_TGH.shape)
        ctx.places, ctx.structs = [], []
        for t, (at, (rows, share)) in itertools.product(range(len(lstm_TGHK)), enumerate(shares)):
            arguments = c_arguments(nets, t, share, reads_TNRH[t, rows], training=True)
            arguments |= dict(d_lstm=ctx.d_lstm_STGHK[at, t], d_bias=ctx.d_bias_STGH[at, t])
            ctx.places.append((t, rows))
            ctx.structs.append(as_struct(arguments))
        parallel_map(c_library("float32").lstm_kernel, ctx.structs)
        return reads_TNRH.clone()  # the backward pass reads the original

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        structs = vars(ctx).pop("structs")  # their tapes serve once
        for place, struct in zip(ctx.places, structs, strict=True):
            struct.tensors["d_reads"].copy_(grads[0][place])
        parallel_map(c_library("float32").lstm_gradient, structs)
        d_table_VD = None
        if ctx.table_VD.requires_grad:
            d_table_VD = torch.zeros_like(ctx.table_VD)
            for struct in structs:
                d_table_VD.index_add_(0, struct.tensors["words"], struct.tensors["d_vectors"])
        return None, None, None, d_table_VD, ctx.d_lstm_STGHK.sum(0), ctx.d_bias_STGH.sum(0)


def compiled(nets: Nets, texts: Texts, engine: Engine) -> Tensor:
    """The `c` back end: a call for each pass, or for each share of its texts if cores would be left over."""
    count, units = nets.state_TH.shape
    reads_TNRH = torch.zeros(count, len(texts), 1 + engine.pooled, units, dtype=torch.float32)
    weights = [nets.network.table_VD, *nets.network.lstm.tensors()]
    if torch.is_grad_enabled() and any(weight.requires_grad for weight in weights):
        return CompiledTraining.apply(nets, texts, reads_TNRH, *weights)
    kernel = c_library(engine.precision).lstm_kernel
    shares = checked_shares(nets, texts, CORES.count // math.gcd(count, CORES.count))

    def is_finite_after_call(job: tuple[int, tuple[slice, Texts]]) -> bool:
        t, (rows, share) = job
        kernel(as_struct(c_arguments(nets, t, share, reads_TNRH[t, rows], training=False)))
        return math.isfinite(reads_TNRH[t, rows].sum() + weights[1][t].sum() + weights[2][t].sum())

    if not all(parallel_map(is_finite_after_call, list(itertools.product(range(count), shares)))):
        raise Diverged("some weights are not finite, as when a training has diverged: train them again")
    return reads_TNRH


# ---- The model on a back end


def stepwise(nets: Nets, texts: Texts, engine: Engine) -> Tensor:
    """The `reference` back end: the LSTM of Parts 1 and 2."""
    return max_and_mean(nets, texts) if engine.pooled else reference(nets, texts)


BACKENDS = {"reference": stepwise, "torch": vendor, "triton": fused, "c": compiled}


def networks_at_once(network: Network, count: int) -> list[int]:
    """Split `count` networks into groups that fit in memory. Powers of 2 divide well among cores."""
    weights = sum(tensor[0].numel() for layer in network.layers() for tensor in layer.tensors())
    room = memory(network.table_VD.device) // 4 // (8 * len(network.table_VD) + 16 * weights)
    size = 2 ** int(math.log2(max(1, room)))
    return [min(size, count - done) for done in range(0, count, size)]


@one_core_each()
def chunked_logits(nets: Nets, texts: Texts, engine: Engine, own_head: Any = None) -> Tensor:
    """Logits [T, N, C]. Texts go through longest first, in chunks that fit in memory."""
    table_VD, lstm, layers = nets.network
    count, _, units, inputs = lstm.weight.shape
    floats = 2 * inputs + 6 * units + 2 * sum(layer.bias.shape[1] for layer in layers[:-1])
    room = text_memory(table_VD.device) // 2 // (4 * count * floats + 64 * int(texts.lengths_N.max()))
    order_N = texts.lengths_N.argsort(descending=True, stable=True)
    backend, finish = BACKENDS[engine.backend], own_head or head
    chunks = [finish(nets, backend(nets, texts[rows], engine)) for rows in order_N.split(max(1, room))]
    return torch.cat(chunks, 1)[:, send(order_N.argsort(), table_VD.device)]


@dataclass(frozen=True)
class Engine(Backend):
    """A back end with the mathematics of Parts 1 and 2, in less time and bounded memory."""

    backend: str
    precision: str
    pooled: bool  # read out the maximum and the mean over time, and not the last state
    blocks: str = ""

    @staticmethod
    def of(s: Speed) -> Engine:
        return Engine(s.backend, s.precision, s.readout == "pooled", s.blocks)

    def exact(self) -> Engine:
        """The engine for training and testing, which need gradients and float32."""
        return Engine(self.backend if self.backend in ("reference", "c") else "torch", "float32", self.pooled)

    def logits(self, nets: Nets, texts: Texts) -> Tensor:
        return chunked_logits(nets, texts, self.exact())

    @one_core_each()
    def pass_logits(self, model: Lstm, texts: Texts, count: int) -> Tensor:
        fixed = model.s.posterior in ("softmax", "ensemble")  # these draw nothing, and ignore the count
        groups = progress([count] if fixed else networks_at_once(model.network, count), "passes")
        return torch.cat([chunked_logits(model.posterior(size), texts, self) for size in groups])

    @one_core_each()
    def fit(self, model: Lstm, texts: Texts, labels_N: Tensor, share: float) -> Network:
        """Train on a table of only the words that the texts use: the others would get no gradient."""
        table_VD = model.network.table_VD
        used_U, texts = compact(texts)
        used_U = send(used_U, table_VD.device)
        small = replace(model, network=model.network._replace(table_VD=table_VD.index_select(0, used_U)))
        network = small.descend(texts, labels_N, share)
        if not network.head[-1].weight.isfinite().all():  # asked only now, as it makes a GPU's host wait
            raise Diverged(f"training diverged at --lr {model.s.lr:g}: lower it")
        if any(weight is table_VD for weight in model.weights()):
            table_VD = table_VD.index_copy(0, used_U, network.table_VD)
        return network._replace(table_VD=table_VD)


# ---- Trying a kernel before it is used


def error_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"


def difference(nets: Nets, texts: Texts, engine: Engine) -> float:
    """A back end's largest difference from `reference` in a read-out, and in any weight's gradient."""
    trained = [weight for weight in nets.network.lstm.tensors() if weight.requires_grad]
    results = []
    for backend in (BACKENDS[engine.backend], stepwise):
        read_TNRH = backend(nets, texts, engine).cpu() * (nets.output_TH > 0)[:, None, None]
        gradients = torch.autograd.grad(read_TNRH.mean(), trained) if trained else ()
        results.append(torch.cat([tensor.detach().flatten() for tensor in (read_TNRH, *gradients)]))
    return float((results[0] - results[1]).abs().max())


@cache
@torch.inference_mode(False)
@torch.enable_grad()
def c_fault(precision: str) -> str | None:
    """Build the C kernel, try it beside `reference`, and say what is wrong, if anything."""
    if os.name != "posix":
        return "is not built on Windows"
    try:
        precision = c_precisions()[0] if precision == "auto" else precision
        require(precision in c_precisions(), f"lacks the instructions for {precision} on this processor")
        precisions = sorted({precision, "float32"})
        with ThreadPoolExecutor() as builders:
            list(builders.map(c_library, precisions))
    except UserError as error:
        return str(error)
    except Exception as error:
        missing = isinstance(error, FileNotFoundError) and not shutil.which(error.filename or "")
        return "needs a C compiler, as cc or $CC" if missing else f"cannot be built ({error_line(error)})"
    for name, pooled in itertools.product(precisions, (False, True)):
        with stream("kernel check"), torch.autocast("cpu", enabled=False):
            network = new_network(torch.randn(9, 21).float(), 40, 0, 2)
            network = network.each(lambda weight: (weight + 0.01).float())  # no state is then exactly 0
            nets = draw(network, 1, Thesis(units=40, drop_state=0.25))
            for weight in nets.network.lstm.tensors():
                weight.requires_grad_(name == "float32")
            texts = Texts.of(torch.randint(9, (28,)), torch.arange(8).flip(0))
            gap = difference(nets, texts, Engine("c", name, pooled))
        if not gap <= TOLERANCE[name]:
            return f"differs from the reference back end by {gap:.1e}"
    return None


@torch.no_grad()
def kernel_fault(task: Task, s: Speed) -> str | None:
    """Try the Triton kernel on the work of one round, and say what is wrong, if anything."""
    if s.device != "cpu" and (missing := missing_for_kernel()):
        return f"needs {missing}"
    engine, table_VD, classes = Engine.of(s), task.table_VD, max(2, len(task.classes))
    texts = task.texts[task.pool[: s.pool_sample]]
    with stream("kernel check"):
        if s.linear:  # the table's type and width decide which kernel is compiled
            no_pairs = Terms(torch.zeros(0, dtype=torch.long), torch.ones(len(table_VD)))
            table_VD = term_table(table_VD, no_pairs, torch.randn(len(table_VD), classes) / 6)
            table_VD = table_VD.float() if s.tune_vectors else table_VD
        network = new_network(table_VD, s.units, s.hidden, classes, 1 + engine.pooled)
        nets = draw(network, networks_at_once(network, s.passes)[0], s)

    def seconds(backend: str) -> float:
        for _ in range(2):  # the first call compiles and warms up
            began = time.perf_counter()
            chunked_logits(nets, texts, replace(engine, backend=backend)).cpu()
        return time.perf_counter() - began

    try:
        taken = seconds("triton")
        gap = difference(nets, texts[:32], replace(engine, backend="triton"))
    except Exception as error:  # each part of the tool chain raises its own kind
        return f"failed to compile or launch ({error_line(error)})"
    if not gap <= TOLERANCE[s.precision]:
        return f"differs from the reference back end by {gap:.1e}"
    return "is slower than torch here" if s.backend == "auto" and taken > seconds("torch") else None


def torch_precision(precision: str) -> str:
    """What torch's own layers take on a CPU. For `auto` and for integers, that is its fastest floats."""
    if "float" in precision:
        return precision
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def settle_cpu(s: Speed) -> tuple[str, str]:
    """A CPU's back end and precision. `auto` takes the C kernel once that has passed its check."""
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    require(s.backend != "triton" or interpreted, "triton needs a CUDA device: use --backend auto")
    require(s.precision != "float16" or s.backend == "triton", "float16 needs CUDA: use --precision auto")
    if s.backend in ("auto", "c") and s.precision in ("auto", *BITS):
        if not (fault := c_fault(s.precision)):
            return "c", c_precisions()[0] if s.precision == "auto" else s.precision
        optional = s.backend == "auto" and s.precision in ("auto", "float32")
        require(optional, f"the C kernel {fault}: leave out --backend and --precision")
        note_once(f"The C kernel {fault}; using torch, which is slower.")
    if s.backend in ("auto", "torch"):
        return "torch", torch_precision(s.precision)
    return s.backend, s.precision.replace("auto", "float32")


def settle_backend(task: Task, s: Speed) -> str:
    """Resolve `auto` on a GPU. The Triton kernel is used only after it has passed its check there."""
    if s.backend not in ("auto", "triton"):
        return s.backend
    if not (fault := kernel_fault(task, s)):
        return "triton"
    try:
        task.table_VD[0].cpu()  # after an illegal address, every call of this process fails
    except RuntimeError:
        raise UserError(f"the Triton kernel {fault}, and the GPU with it: use --backend torch") from None
    require(s.backend == "auto", f"the Triton kernel {fault}: use --backend torch")
    note(f"The Triton kernel {fault}; using torch.")
    return "torch"


# ---- The passes for anyone's LSTM


def check_modules(embedding: nn.Embedding, lstm: nn.LSTM) -> None:
    for module, kind in ((embedding, nn.Embedding), (lstm, nn.LSTM)):
        plain = isinstance(module, kind) and type(module).forward is kind.forward
        require(plain, f"monte_carlo cannot run a {type(module).__name__}: give a plain nn.{kind.__name__}")
        require(not module._forward_hooks | module._forward_pre_hooks, "hooks would not run: remove them")
    require(lstm.num_layers == 1 and not lstm.proj_size, "the LSTM must have num_layers=1 and no proj_size")
    require(embedding.max_norm is None, "the embedding must have no max_norm, which changes its weights")
    require(embedding.embedding_dim == lstm.input_size, "the embedding's width must be the LSTM's input_size")
    weight = lstm.all_weights[0][0]
    together = embedding.weight.device == weight.device and weight.device.type in ("cpu", "cuda")
    require(together, "both modules must be on the CPU, or on one CUDA device")
    require(weight.dtype != torch.float64, "the passes have no float64: call .float() on the modules")


def is_padded_at_start(ids_NL: Tensor, lengths_N: Tensor, padding: int) -> bool:
    """Whether one id fills the rows' starts as padding would, and does not fill their ends."""
    beyond_NL = torch.arange(ids_NL.shape[1]) >= lengths_N[:, None]
    starts, ends = (ids_NL[mask_NL].unique().tolist() for mask_NL in (beyond_NL.flip(1), beyond_NL))
    if len(starts) != 1 or starts == ends:
        return False
    if beyond_NL.sum(1).max() > 1:
        return starts == [padding] or len(ends) > 1
    return starts == [padding] and padding not in ids_NL[~beyond_NL[:, -1], 0]  # else it begins every text


def both_ways(ids: Any, lengths: Any, embedding: nn.Embedding) -> list[Texts]:
    """Padded ids as texts, and as those texts backwards."""
    problem = "give whole numbers as ids[N, L], padded to one length, and lengths[N], for one or more texts"
    try:
        ids_NL, lengths_N = torch.as_tensor(ids).cpu(), torch.as_tensor(lengths).cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(problem) from error
    require(not ids_NL.is_floating_point() and not lengths_N.is_floating_point(), problem)
    require(ids_NL.ndim == 2 and ids_NL.numel() and lengths_N.shape == ids_NL.shape[:1], problem)
    (size, longest), lengths_N = ids_NL.shape, lengths_N.long()
    require(0 <= lengths_N.min() and lengths_N.max() <= longest, f"lengths must be from 0 to L = {longest}")
    ids_NL, words = ids_NL.long(), embedding.num_embeddings
    at_start = is_padded_at_start(ids_NL, lengths_N, embedding.padding_idx or 0)
    require(not at_start, "the ids are padded at their start: pad them at their end")
    ids_NL = ids_NL * (torch.arange(longest) < lengths_N[:, None])
    require(0 <= ids_NL.min() and ids_NL.max() < words, f"ids must be from 0 to {words - 1}")
    forwards = Texts(ids_NL.flatten(), torch.arange(size) * longest, lengths_N)
    ends_N = forwards.starts_N + longest
    return [forwards, replace(forwards, words=ids_NL.flip(1).flatten(), starts_N=ends_N - lengths_N)]


def as_network(table_VD: Tensor, from_x: Tensor, from_h: Tensor, *biases: Tensor) -> Network:
    """One direction of an nn.LSTM, whose gates are in our order. It has no head."""
    weight_1GHK = torch.cat([from_x, from_h], 1).float().unflatten(0, (1, 4, -1))
    bias_1GH = sum(biases, table_VD.new_zeros(len(from_x))).view(1, 4, -1)
    return Network(table_VD, Layer(weight_1GHK, bias_1GH), ())


def masked(nets: Nets, read_TNRH: Tensor) -> Tensor:
    """In place of `head`: what that would read."""
    return send(nets.output_TH[:, None, None], read_TNRH.device) * read_TNRH


def empty_result(shape: tuple[int, ...], like: Tensor) -> Tensor:
    size = math.prod(shape) * like.dtype.itemsize
    problem = f"the result would take {size / 1e9:,.0f} GB, more than the memory: give fewer texts at a time"
    if like.is_cpu and hasattr(os, "sysconf"):  # such systems may promise memory that they lack
        require(size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), problem)
    try:
        return like.new_empty(shape)
    except RuntimeError as error:
        raise UserError(problem) from error


@contextmanager
def own_precision(device: torch.device) -> Iterator[None]:
    """Inside, neither autocast nor TF32 lowers the precision of an LSTM."""
    backends: Any = torch.backends
    rnn = backends.cudnn.rnn if device.type == "cuda" else backends.mkldnn.rnn
    before, rnn.fp32_precision = rnn.fp32_precision, "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                yield
    finally:
        rnn.fp32_precision = before


CHECKED: dict[tuple[Speed, int], str] = {}  # a GPU's back end for each kind of LSTM and width of its input


def own_engine(texts: Texts, table_VD: Tensor, s: Speed) -> Engine:
    if not table_VD.is_cuda:
        backend, precision = settle_cpu(replace(s, precision="float32"))
        return Engine.of(replace(s, backend=backend, precision=precision))
    if (key := (s, table_VD.shape[1])) not in CHECKED:
        CHECKED[key] = settle_backend(Task(texts, list(range(len(texts))), [], table_VD), s)
    return Engine.of(replace(s, backend=CHECKED[key]))


@torch.no_grad()
def monte_carlo(
    embedding: nn.Embedding, lstm: nn.LSTM, ids: Any, lengths: Any, *,
    drop_word: float, drop_vector: float, drop_state: float, passes: int = 100, readout: str = "last",
) -> Tensor:  # fmt: skip
    """Each Monte Carlo pass's last state, [T, N, H * directions], for `ids[N, L]` padded at their end.

    The drop rates are those that the modules were trained with. `readout="pooled"` gives the states' maximum,
    which is at least 0, and then their mean. All is masked: dropped units are 0, and the others scaled up.
    """
    check_modules(embedding, lstm)
    require(isinstance(passes, int | np.integer) and passes > 0, "passes must be a whole number from 1")
    require(readout in ("last", "pooled"), "readout must be 'last' or 'pooled'")
    rates: Any = dict(drop_word=drop_word, drop_vector=drop_vector, drop_state=drop_state)
    require(all(0 <= rate < 1 for rate in rates.values()), "a drop rate must be at least 0 and less than 1")
    directions = both_ways(ids, lengths, embedding)[: 1 + lstm.bidirectional]
    table_VD, weight = embedding.weight.float().contiguous(), lstm.all_weights[0][0]
    networks = [as_network(table_VD, *weights) for weights in lstm.all_weights]
    s = Speed(units=lstm.hidden_size, passes=int(passes), readout=readout, **rates)
    s = replace(s, device=str(table_VD.device), precision=str(weight.dtype).removeprefix("torch."))
    shape = s.passes, len(directions[0]), 1 + (readout == "pooled"), len(networks), s.units
    result = empty_result(shape, weight)
    with own_precision(table_VD.device):
        engine = own_engine(directions[0], table_VD, s)
        for group in result.split(networks_at_once(networks[0], s.passes)):
            first, *others = (draw(network, len(group), s) for network in networks)
            others = [nets._replace(word_TV=first.word_TV, vector_TD=first.vector_TD) for nets in others]
            for way, (nets, texts) in enumerate(zip([first, *others], directions, strict=True)):
                group[:, :, :, way] = chunked_logits(nets, texts, engine, masked)
    return result.flatten(2)


# ---- Racing


def race(
    sample: Callable[[Tensor, int], Tensor], score: Score, size: int, passes: int, wanted: int, query: int
) -> Tensor:
    """Positions of the `wanted` best of `size` texts. The passes double while the field shrinks.

    `sample(positions, count)` gives those texts' probabilities in `count` further passes.
    """
    alive_N = torch.arange(size)
    probs_TNC = sample(alive_N, min(6, passes))
    while (done := len(probs_TNC)) < passes:
        # The noisier the scores, and the more texts that noise can lift past the best, the more stay in.
        reserve = math.ceil(max(4 * query, size / 40) * (passes / done - 1))
        ahead = best(score(probs_TNC.double()), wanted + reserve)
        alive_N = alive_N[ahead]
        probs_TNC = torch.cat([probs_TNC[:, ahead], sample(alive_N, min(done, passes - done))])
    return alive_N[best(score(probs_TNC.double()), wanted)]


def raced(query: int, score: Score, candidates: Candidates, count: int) -> list[int]:
    """A selection like `highest` that races the candidates, and so runs fewer passes."""

    def sample(positions_N: Tensor, passes: int) -> Tensor:
        return candidates.last.model.passes(candidates.texts[positions_N], passes)

    ahead = race(sample, score, len(candidates.rows), candidates.passes, count, query)
    return [candidates.rows[at] for at in ahead]


# ==== Part 4. Other papers ==================================================================================


@dataclass(frozen=True)
class Beyond(Speed):
    """The methods of other papers."""

    smoothing: float = setting(0.0, "label smoothing", below=1)
    members: int = setting(5, "networks in an ensemble", low=2, below=101)
    refresh: int = setting(5, "the head loop retrains the whole network every this many rounds", low=1)

    @property
    def scores_each(self) -> bool:
        """Whether each text has a fixed score of its own, so that texts can be raced and shortlisted."""
        return self.acq not in ("random", "power-bald", "batchbald", *FROM_FEATURES)

    @property
    def shortlists(self) -> bool:
        return self.shortlist > 1 and self.scores_each

    @property
    def races(self) -> bool:
        """Racing is off wherever every text's full score matters."""
        return self.race and self.scores_each and self.posterior in ("dropout", "bbb") and self.loop != "ceal"

    def keeps_weights(self, number: int) -> bool:
        """Whether this round's training goes on from the last round's weights."""
        return self.loop == "continuous" and number > 0 or self.loop == "head" and number % self.refresh > 0


# ---- The head loop, and other posteriors (van Niekerk 2021)


@dataclass(frozen=True)
class AnyLstm(TunedLstm):
    """Part 2's LSTM with label smoothing, a progress bar, and a training of the last layer alone."""

    s: Beyond
    head_only: bool = False

    def weights(self) -> list[Tensor]:
        return self.network.head[-1].tensors() if self.head_only else super().weights()

    def schedule(self, size: int, share: float) -> Iterable[float]:
        return progress(super().schedule(size, share), "train")

    def loss(self, logits_NC: Tensor, labels_N: Tensor) -> Tensor:
        return F.cross_entropy(logits_NC, labels_N, label_smoothing=self.s.smoothing)


def head_loop(learner: Learner, s: Beyond, lesson: Lesson) -> Model:
    """§6.1.5: between refreshes, retrain only the last layer."""
    if not lesson.last or not s.keeps_weights(lesson.number):
        return learner(lesson)
    return replace(lesson.last, head_only=True).fit(lesson.texts, lesson.labels_N, s.later_share)


@dataclass(frozen=True)
class Gaussian(Layer):
    log_std: Tensor  # eq. 3.24: `weight` is the mean


def with_noise(layer: Layer) -> Gaussian:
    return Gaussian(layer.weight, layer.bias, torch.full_like(layer.weight, math.log(0.02)))


class BayesLstm(AnyLstm):
    """Bayes by backprop (Algorithm 2): the noise is in the weights, and nothing is dropped."""

    def noisy(self, count: int) -> Nets:
        def sampled(layer: Any) -> Layer:  # eq. 3.20
            noise = torch.randn(layer.weight.shape, device=layer.weight.device)
            return Layer(layer.weight + layer.log_std.exp() * noise, layer.bias)

        nets = draw(self.network, count, self.s, dropout=False)
        lstm, *head = map(sampled, nets.network.layers())
        return nets._replace(network=Network(self.network.table_VD, lstm, tuple(head)))

    def penalty(self, size: int) -> Tensor:
        """Eq. 3.23: the KL divergence from a standard normal, divided by the number of training texts."""
        layers: list[Any] = self.network.layers()
        squares = torch.stack([layer.weight.square().sum() for layer in layers]).sum()
        log_std = torch.cat([layer.log_std.flatten() for layer in layers])
        return (squares + ((2 * log_std).exp() - 1 - 2 * log_std).sum()) / 2 / size


class Ensemble(AnyLstm):
    """Several trained networks, stacked along the axis T. Each member gives one pass."""

    def posterior(self, count: int) -> Nets:
        return self.whole()


def member(model: Ensemble, m: int) -> AnyLstm:
    return AnyLstm(model.network.each(lambda tensor: tensor[m : m + 1]), model.s, model.backend)


def stacked(layers: Sequence[Layer]) -> Layer:
    return Layer(torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers]))


def ensemble(learner: Callable[[Lesson], Any], s: Beyond, lesson: Lesson) -> Ensemble:
    """Train each member from a seed of its own."""
    members = []
    for m in range(s.members):
        last = lesson.last and member(lesson.last, m)
        with stream(s.seed, lesson.number, "train", m):
            members.append(learner(lesson._replace(last=last)).network)
    lstm, *head = map(stacked, zip(*map(Network.layers, members), strict=True))
    return Ensemble(Network(members[0].table_VD, lstm, tuple(head)), s, Engine.of(s))


def new_model(table_VD: Tensor, s: Beyond, classes: int) -> AnyLstm:
    network = new_network(table_VD, s.units, s.hidden, classes, reads=2 if s.readout == "pooled" else 1)
    if s.posterior != "bbb":
        return AnyLstm(network, s, Engine.of(s))
    lstm, *head = map(with_noise, network.layers())
    return BayesLstm(Network(table_VD, lstm, tuple(head)), s, Engine.of(s))


# ---- Acquisitions from other papers


def mean_std(probs_TNC: Tensor) -> Tensor:  # van Niekerk 2021
    return probs_TNC.std(0, correction=0).mean(-1)


def power_bald(probs_TNC: Tensor) -> Tensor:  # Kirsch et al. 2023: samples in proportion to BALD
    gumbel_N = -uniform(probs_TNC).clamp(min=1e-12).log().neg().log()
    return bald(probs_TNC).clamp(min=1e-30).log() + gumbel_N


def batchbald(probs_TNC: Tensor, query: int, samples: int = 2048) -> Tensor:
    """Kirsch et al. 2019. Picks greedily; a score is the information that a text adds to the earlier picks.

    Each of S labellings of the picks has a probability and a belief over the passes. S is exact up to
    `samples`; beyond that, labellings are resampled by their probability.
    """
    count, size, classes = probs_TNC.shape
    weight_S = probs_TNC.new_ones(1)
    belief_ST = probs_TNC.new_full((1, count), 1 / count)
    noise_N = shannon(probs_TNC).mean(0)
    entropy_N = torch.zeros_like(noise_N)  # filled in place: small results would pin the chunks' freed memory
    scores_N = torch.zeros_like(noise_N)
    free_N = torch.ones_like(noise_N, dtype=torch.bool)
    ceiling = math.inf  # sampling must not reorder the picks
    for _ in range(min(query, size)):
        chunk = max(1, 2**21 // (len(weight_S) * classes))
        for at in range(0, size, chunk):
            probs_SNC = torch.tensordot(belief_ST, probs_TNC[:, at : at + chunk], 1)
            entropy_N[at : at + chunk] = weight_S @ shannon(probs_SNC)
        gain_N = (entropy_N - noise_N).where(free_N, -math.inf)
        pick = int(gain_N.argmax())
        scores_N = gain_N.clamp(min=0).clamp(max=ceiling).where(free_N, scores_N)
        free_N[pick] = False
        ceiling = float(scores_N[pick]) - 1e-12
        joint_ST = ((weight_S[:, None] * belief_ST)[:, None] * probs_TNC[:, pick].T).flatten(0, 1)
        weight_S = joint_ST.sum(1)
        belief_ST = F.normalize(joint_ST, 1, eps=1e-300)
        if len(weight_S) > samples:
            belief_ST = belief_ST[weight_S.multinomial(samples, replacement=True)]
            weight_S = weight_S.new_full((samples,), 1 / samples)
    return scores_N.clamp(max=ceiling).where(free_N, scores_N)


def identity(weight_TOI: Tensor) -> Layer:
    """A layer that gives its I inputs as they are."""
    count, _, width = weight_TOI.shape
    identity_TII = torch.eye(width, device=weight_TOI.device).expand(count, -1, -1)
    return Layer(identity_TII, torch.zeros_like(identity_TII[:, 0]))


@torch.no_grad()
def features(model: Any, texts: Texts) -> Tensor:
    """What the LSTM's output layer reads, with dropout off: [N, F]. An ensemble's members stand side by side.

    A model without an LSTM gives its own.
    """
    if isinstance(model, Mix):
        return features(model.lstm, model.reads(texts))
    if not isinstance(model, Lstm):
        return model.features(texts).double()
    if not len(texts):  # as before any label; the back ends need a text
        return features(model, Texts.of(texts.words, torch.zeros(1, dtype=torch.long)))[:0]
    *hidden, output = model.network.head
    nets = model.whole()._replace(network=model.network._replace(head=(*hidden, identity(output.weight))))
    return torch.cat(model.backend.logits(nets, texts).cpu().unbind(), 1).double()


def badge(probs_NC: Tensor, features_NF: Tensor, count: int) -> list[int]:
    """Ash et al. 2020: k-means++ seeding on the output layer's gradients, were the predicted classes right.

    A gradient is the outer product e ⊗ f of errors and features. None is built: g · g' = (e · e')(f · f').
    """
    errors_NC = probs_NC - F.one_hot(probs_NC.argmax(-1), probs_NC.shape[-1])
    squares_N = errors_NC.square().sum(1) * features_NF.square().sum(1)
    nearest_N = torch.full_like(squares_N, math.inf)  # the squared distance to the nearest pick
    picks = [int(squares_N.argmax())]  # the longest gradient, as in the authors' code
    while len(picks) < count:
        dots_N = (errors_NC @ errors_NC[picks[-1]]) * (features_NF @ features_NF[picks[-1]])
        nearest_N = nearest_N.minimum(squares_N + squares_N[picks[-1]] - 2 * dots_N)
        odds_N = nearest_N.clamp(min=1e-30)  # only copies of the picks may be left
        odds_N[picks] = 0
        picks.append(int(odds_N.multinomial(1)))
    return picks


def coreset(features_NF: Tensor, labelled_MF: Tensor, count: int) -> list[int]:
    """Sener and Savarese 2018, k-center greedy: pick the text farthest from all those labelled or picked."""
    nearest_N = features_NF.new_full((len(features_NF),), math.inf)
    for at in range(0, len(labelled_MF), 500):  # in chunks, to bound the memory
        nearest_N = nearest_N.minimum(torch.cdist(features_NF, labelled_MF[at : at + 500]).amin(1))
    picks = []
    for _ in range(count):
        picks.append(int(nearest_N.argmax()))
        nearest_N = nearest_N.minimum((features_NF - features_NF[picks[-1]]).norm(dim=1))
        nearest_N[picks[-1]] = -1
    return picks


FROM_FEATURES = ("badge", "coreset")  # these choose a batch as a whole, and give no scores
ACQUISITIONS |= {"mean-std": mean_std, "power-bald": power_bald, "batchbald": batchbald}
DISAGREEMENTS = ("variation-ratio", "bald", "mean-std", "power-bald", "batchbald")  # 0 if all passes agree


def scorer(name: str, query: int) -> Score:
    return partial(batchbald, query=query) if name == "batchbald" else ACQUISITIONS[name]


# ---- The parts, put together


def by_features(s: Beyond, texts: Texts, candidates: Candidates, count: int) -> list[int]:
    """The selection of BADGE or core-set. `texts` are the task's, and so include the labelled ones."""
    model = candidates.last.model
    features_NF = features(model, candidates.texts)
    count = min(count, len(features_NF))
    if s.acq == "badge":
        picks = badge(model.predict(candidates.texts).double(), features_NF, count)
    else:
        picks = coreset(features_NF, features(model, texts[list(candidates.last.labels)]), count)
    return [candidates.rows[at] for at in picks]


@dataclass
class AnyMethod(FastMethod):
    """Part 2's method on the faster back ends, with any posterior, loop and acquisition."""

    s: Beyond

    def train_lstm(self, table_VD: Tensor, lesson: Lesson) -> Any:
        table_VD = table_VD.float() if self.s.tune_vectors else table_VD
        if isinstance(lesson.last, Mix):  # its LSTM may go on, with this round's evidence
            lstm = lesson.last.lstm
            lesson = lesson._replace(last=replace(lstm, network=lstm.network._replace(table_VD=table_VD)))
        learner: Learner = partial(train, self.s, partial(new_model, table_VD, self.s))
        if self.s.loop == "head":
            learner = partial(head_loop, learner, self.s)
        return ensemble(learner, self.s, lesson) if self.s.posterior == "ensemble" else learner(lesson)

    def score(self, probs_TNC: Tensor) -> Tensor:
        return scorer(self.s.acq, self.s.query)(probs_TNC)

    def best_scored(self, candidates: Candidates, count: int) -> list[int]:
        if self.s.acq == "cover":
            return candidates.rows[:count]
        if self.s.acq in FROM_FEATURES:
            return by_features(self.s, self.task.texts, candidates, count)
        if self.s.races:
            return raced(self.s.query, self.score, candidates, count)
        return highest(self.s, self.score, candidates, count)

    @one_core_each()
    def learn(self, lesson: Lesson) -> Model:
        return super().learn(lesson) if self.s.linear else self.train_lstm(self.task.table_VD, lesson)

    def select(self, candidates: Candidates, count: int) -> list[int]:
        if not self.s.shortlists:
            return self.best_scored(candidates, count)
        with one_core_each():
            return super().select(candidates, count)


# ==== Part 5. Experiments ===================================================================================

import argparse
import importlib.util
import io
import json
import socket
import types
import zipfile
from dataclasses import Field, fields
from typing import NoReturn, TypeVar

import torch.utils.deterministic

__version__ = "0.6.0"
SOURCE = Path(__file__).read_bytes()  # read now, as the file may be edited while it runs
IN_PACKAGES = dict(  # see `__getattr__`
    Classifier="dal_text.classifier", learn="dal_text.rounds", simulate="dal_runs.runner",
    Table="dal_text.files.table", class_name="dal_text.files.spelling", settling="dal_text.stability",
)  # fmt: skip
__all__ = ["UserError", "acquire", "main", "monte_carlo", *IN_PACKAGES]

# ---- Settings and presets

MAX_TEXTS = 1_000_000
Values = dict[str, Any]  # settings by their names


@dataclass(frozen=True)
class Experiment(Beyond):
    """Data and testing. This class holds all settings of a run; `with_preset` gives their values."""

    dataset: str = setting("demo", "demo (synthetic), imdb, subj or trec")
    preset: str = setting("fast", "the source of every setting not given")
    vectors: str = setting("glove", "glove (6B, 100d) or none")
    split: str = setting("test", "where accuracy is measured")
    test_sample: int = setting(0, "rounds before the last are tested on this many fixed texts; 0 for all")
    out: str = setting("runs", "where run folders go")
    data_dir: str = setting("", "where corpora and GloVe are kept; else $DAL_DATA, else ~/.cache/dal")

    @property
    def words_kept(self) -> int | None:
        return None if self.linear else self.max_words  # the teacher reads all of a text

    @property
    def all_labels(self) -> bool:
        """Whether this is a training on the whole pool."""
        return self.init > MAX_TEXTS


S = TypeVar("S", bound=Experiment)
PRESETS: dict[str, Values] = {"fast": FAST | dict(test_sample=2500), "thesis": {}}
FULL_DATA: dict[str, Values] = {  # Table 5.4 lists keep probabilities; these are 1 - keep
    "fast": dict(epochs=4, window=0),
    "thesis": dict(epochs=16, lr=0.0041, drop_word=0.733, drop_vector=0.432, drop_state=0.145,
                   drop_output=0.306),
}  # fmt: skip
CHOICES: dict[str, Iterable[str]] = dict(
    preset=PRESETS,
    acq=(*ACQUISITIONS, *FROM_FEATURES),
    loop=("retrain", "ceal", "continuous", "head"),
    posterior=("dropout", "softmax", "ensemble", "bbb"),
    readout=("last", "pooled"),
    backend=("auto", *BACKENDS),
    precision=("auto", *TOLERANCE),
    split=("test", "validation"),
)


def flag(name: str) -> str:
    return "--seeds" if name == "seed" else "--" + name.replace("_", "-")


def value_type(spec: Field[Any]) -> type:
    return float if spec.default is None else type(spec.default)


def check_value(spec: Field[Any], value: Any, choices: Iterable[str], called: str) -> None:
    """Refuse a value outside the setting's choices or range. Messages name the setting as `called`."""
    if choices:
        require(value in choices, f"{called} {value!r:.60} is an invalid choice: give {', '.join(choices)}")
    if value_type(spec) in (int, float):
        low, below = spec.metadata["low"], spec.metadata["below"]
        require(low <= value < below, f"{called} is {value}: give at least {low} and less than {below}")


def layered(*layers: Mapping[str, Any]) -> Values:
    """Later settings override earlier ones, and `steps` overrides earlier `epochs`."""
    values: Values = {}
    for layer in layers:
        values |= {"epochs": 0, **layer} if "steps" in layer else layer
    return values


def with_preset(command: str, given: Values) -> Values:
    """Layer the settings: the corpus's protocol, the preset, what the choices imply, and what was given."""
    given = dict(dataset=Experiment.dataset, preset=Experiment.preset) | given
    values = PROTOCOLS.get(given["dataset"], {}) | PRESETS[given["preset"]]
    if given["dataset"] == "demo":
        values |= dict(vectors="none", query=20, rounds=6, pool_sample=1000)
    if (values | given).get("vectors") == "none":
        values |= dict(pool_dims=PRESETS["fast"]["pool_dims"])
    if given.get("posterior") in ("ensemble", "bbb"):
        values |= dict(tune_vectors=False)
    if given.get("acq") == "cover":
        values |= dict(shortlist=PRESETS["fast"]["shortlist"])
    if command != "simulate":  # training on all labels is a simulation whose start set is the whole pool
        values |= FULL_DATA[given["preset"]] | dict(init=2**31 - 1, rounds=0, acq="random")
    return layered(values, given)


def disagreement(s: Experiment) -> str:
    """The flag, if any, that needs the passes to differ."""
    if s.acq in DISAGREEMENTS:
        return f"--acq {s.acq}"
    return "--loop ceal" if s.loop == "ceal" and s.posterior != "softmax" else ""


def check_combination(s: Experiment) -> None:
    """Refuse settings that are each valid but make no sense together."""
    require(s.epochs or s.steps, "--epochs and --steps are both 0: give one of them")
    require(s.query <= s.pool_sample, f"--query exceeds the --pool-sample of {s.pool_sample}: lower it")
    require(s.vectors != "none" or s.pool_dims, "--vectors none leaves no vectors: add --pool-dims")
    require(s.acq != "cover" or s.shortlists, "--acq cover covers a shortlist: raise --shortlist")
    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", s.device), "--device is unknown: give cpu, cuda or cuda:N")
    require("int" not in s.precision or s.backend in ("auto", "c"), f"{s.precision} needs --backend c")
    require(s.backend != "c" or s.precision in ("auto", *BITS), f"give --backend c one of {', '.join(BITS)}")
    block_settings(s.blocks)
    if needs := disagreement(s):
        why = f"{needs} measures disagreement between passes, so it scores every text 0 with"
        noisy = s.drop_word or s.drop_vector or s.drop_state or s.drop_output
        require(s.posterior != "softmax", f"{why} --posterior softmax: use --acq entropy")
        require(s.passes > 1 or s.posterior == "ensemble", f"{why} one pass: raise --passes")
        require(noisy or s.posterior != "dropout", f"{why} no dropout: raise a drop rate")
    if s.posterior in ("ensemble", "bbb"):
        require(not s.tune_vectors, f"{s.posterior} needs frozen word vectors: add --no-tune-vectors")


def checked(command: str, given: Values) -> Experiment:
    """The settings of one run: those given, on top of their preset."""
    for spec in [spec for spec in fields(Experiment) if spec.name in given]:
        check_value(spec, given[spec.name], CHOICES.get(spec.name, ()), flag(spec.name))
    s = Experiment(**with_preset(command, given))
    check_combination(s)
    return s


def settle_device(s: S) -> S:
    """Resolve the device and the precision, and make torch repeatable on that device."""
    device = s.device
    if device != "cpu" and not (torch.cuda.is_available() and gpu_number(device) < torch.cuda.device_count()):
        require(device == "auto", f"torch cannot use --device {device}: check nvidia-smi, or give cpu")
        device = "cpu"
    # Gradients through hundreds of steps become denormal, and slow. Threads started later inherit this.
    torch.set_flush_denormal(True)
    if device == "cpu":
        backend, precision = settle_cpu(s)
        s = replace(s, backend=backend)
    else:
        require(s.backend != "c" and "int" not in s.precision, "the C kernel is a CPU's: add --device cpu")
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        torch.backends.cudnn.allow_tf32 = False
        torch.cuda.set_device(gpu_number(device))
        device, precision = device.replace("auto", "cuda"), "float16"
    precision = precision if s.precision == "auto" else s.precision
    return replace(s, device=device, precision="float32" if s.backend == "reference" else precision)


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    instructions = torch.backends.cpu.get_cpu_capability()
    if instructions == "AVX512":
        instructions += " VNNI" * torch.cpu._is_vnni_supported()
        instructions += " BF16" * torch.cpu._is_avx512_bf16_supported()
    return f"{platform.machine()} {instructions}, {torch.get_num_threads()} thread(s)"


# ---- Downloads

STALLED_SECONDS = 30  # a download fails after this long without a byte


@contextmanager
def read_errors(path: Path, fix: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one line."""
    try:
        yield
    except Exception as error:
        reason = re.split(r"\n|\. ", str(error))[0][:200] or "it ends early"
        raise UserError(f"cannot read {path} ({reason}): {fix}") from error


class Download(NamedTuple):
    url: str
    sha256: str | None  # without one, a download is checked by reading it
    read: Callable[[Path], Examples] = lambda path: []
    size: int = 0  # the examples that it holds

    def examples(self, path: Path) -> Examples:
        with read_errors(path, f"delete it, or replace it with {self.url}"):
            examples = self.read(path)
            require(len(examples) == self.size, f"it holds {len(examples):,} examples, not {self.size:,}")
        return examples


def fetch(file: Download, data_dir: str) -> Path:
    """The file in the data folder, downloaded and checked if it is not there yet."""
    folder = Path(data_dir or os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser()
    path = folder / Path(file.url).name
    if path.exists():
        return path
    note(f"Downloading {file.url}")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        part = Path(scratch, path.name)
        usual_timeout = socket.getdefaulttimeout()
        try:
            socket.setdefaulttimeout(STALLED_SECONDS)  # torch sets no timeout of its own
            torch.hub.download_url_to_file(file.url, str(part), file.sha256, progress=sys.stderr.isatty())
            if not file.sha256:
                file.examples(part)
        except Exception as error:
            fix = f"try again, or get {file.url} and put it in {folder}"
            raise UserError(f"cannot download {path.name} ({error.__cause__ or error}): {fix}") from error
        finally:
            socket.setdefaulttimeout(usual_timeout)
        return part.replace(path)


# ---- Corpora and word vectors


def demo_examples() -> Examples:
    """Synthetic texts on 60 topics, each of one class. Random sampling keeps meeting the few common ones."""
    rng = np.random.RandomState(0)
    odds = np.arange(1, 61) ** -1.1
    examples = []
    for topic in rng.choice(len(odds), 4000, p=odds / odds.sum()):
        words = [f"topic{topic}word{n}" for n in rng.randint(6, size=4)]
        words += [f"filler{n}" for n in rng.randint(40, size=rng.randint(1, 5))]
        examples.append((" ".join(rng.permutation(words)), "abc"[topic % 3]))
    return examples


def read_trec(path: Path) -> Examples:
    lines = re.findall(r"^([A-Z]+):\S+ (.+)$", path.read_text("latin-1"), re.MULTILINE)
    return [(question, coarse) for coarse, question in lines]


TREC_URL = "https://cogcomp.seas.upenn.edu/Data/QA/QC/"
GLOVE = Download(
    "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip",
    "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
)
CORPORA = {
    "imdb": [Download("https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
                      "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe", read_imdb, 50000)],
    "subj": [Download("https://www.cs.cornell.edu/people/pabo/movie-review-data/rotten_imdb.tar.gz",
                      None, read_subj, 10000)],
    "trec": [Download(TREC_URL + "train_5500.label",
                      "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3", read_trec, 5452),
             Download(TREC_URL + "TREC_10.label",
                      "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e", read_trec, 500)],
}  # fmt: skip
HELD_OUT["trec"] = 500


def named_examples(s: Experiment) -> Examples:
    """The labelled texts of the demo or of one of the CORPORA."""
    if s.dataset == "demo":
        return demo_examples()
    return [example for file in CORPORA[s.dataset] for example in file.examples(fetch(file, s.data_dir))]


def named_corpus(s: Experiment, split: Callable[[str], list[str]] = tokenise) -> Corpus:
    return parse(progress(named_examples(s), "parse"), s.words_kept, HELD_OUT.get(s.dataset, 0), split)


def named_vectors(s: Experiment) -> Glove:
    """GloVe 6B with 100 dimensions, or no vectors at all."""
    if s.vectors == "none":
        return Glove([], torch.zeros(0, 0))
    path = fetch(GLOVE, s.data_dir)
    with read_errors(path, f"delete it, or replace it with {GLOVE.url}"):
        with zipfile.Path(path, "glove.6B.100d.txt").open(encoding="utf-8", newline="\n") as lines:
            return read_glove(progress(lines, "vectors"))


@dataclass(frozen=True)
class Study:
    """The data that all runs of one command share."""

    corpus: Corpus
    task: Task
    idf_V: Tensor


def new_task(corpus: Corpus, table_VD: Tensor, s: Experiment) -> Task:
    classes = sorted(set(corpus.labels) - {""})  # "" marks a text that has no label yet
    return Task(corpus.texts(), corpus.splits["pool"], classes, table_VD.to(s.device))


@one_core_each()
def named_study(s: Experiment) -> Study:
    corpus = named_corpus(s)
    table_VD, idf_V, _ = word_vectors(corpus, named_vectors(s), s)
    return Study(corpus, new_task(corpus, table_VD, s), idf_V)


# ---- Scoring another model's predictions


def as_float64(numbers: Any, problem: str) -> Tensor:
    def convert(part: Any) -> Tensor:
        if isinstance(part, Tensor):
            return (part if part.is_cuda else part.cpu()).detach().double()  # some devices have no float64
        return torch.tensor(np.asarray(part, np.float64))

    try:
        return torch.stack([*map(convert, numbers)]) if isinstance(numbers, Sequence) else convert(numbers)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(problem) from error


def are_probabilities(probs: Tensor) -> bool:
    return bool((probs >= 0).all() and ((probs.sum(-1) - 1).abs() < 0.02).all())


def acquire(name: str, probs: Any, *, query: int = 10) -> Tensor:
    """Score N texts from their class probabilities in T passes, `probs[T, N, C]`. Higher is queried first.

    Takes tensors, arrays or nested lists, and returns float64 `scores[N]`; entropies are in nats.
    `query`, the number of texts that will be taken, matters only to batchbald.
    """
    why = "needs features" if name in FROM_FEATURES else "is unknown"
    require(name in ACQUISITIONS, f"acquisition {name!r} {why}: choose from {', '.join(ACQUISITIONS)}")
    problem = "probs is no block of numbers of the right shape: give [passes, texts, 2 or more classes]"
    probs_TNC = as_float64(probs, problem)
    require(probs_TNC.ndim == 3 and probs_TNC.shape[2] > 1, problem)
    least = 2 if name in DISAGREEMENTS else int(name != "random")
    require(len(probs_TNC) >= least, f"{name} cannot be scored from {len(probs_TNC)} pass(es): give {least}")
    baals = not are_probabilities(probs_TNC) and are_probabilities(probs_TNC.transpose(1, 2))
    require(not baals, "probs is [texts, classes, passes], as baal's: move its last axis to the front")
    require(are_probabilities(probs_TNC), "probs must be non-negative and sum to 1: apply softmax to logits")
    return scorer(name, query)(probs_TNC)


# ---- Measuring a run, with the corpus's own labels as the oracle

Row = dict[str, Any]  # one round's results: a line of rounds.jsonl


def last_round(study: Study, s: Experiment) -> int:
    """The number of the last round, which comes early if the pool runs out."""
    return min(s.rounds, math.ceil(max(0, len(study.task.pool) - s.init) / s.query))


def tested_rows(study: Study, s: Experiment, final: bool) -> list[int]:
    """The rows on which a round is measured: all of the split in the final round, else a fixed sample."""
    rows = study.corpus.splits[s.split]
    return rows[: s.test_sample] if s.test_sample and not final else rows


def plain_rows(study: Study, s: Experiment) -> Iterator[Row]:
    """Run one experiment. The package's rows hold these figures, and more."""
    method = AnyMethod(study.task, study.idf_V, s)
    truth = study.corpus.labels
    start = start_set(study.task.pool, truth, s.init, s.seed)
    for done in rounds(study.task, (method.learn, method.select), start, study.corpus.oracle, s):
        tested = tested_rows(study, s, final=done.number == last_round(study, s))
        class_N = done.model.predict(study.task.texts[tested]).argmax(-1)
        right = sum(done.classes[c] == truth[row] for c, row in zip(class_N.tolist(), tested, strict=True))
        figures = dict(accuracy=right / len(tested), tested=len(tested))
        yield dict(round=done.number, labels=len(done.labels), **figures, queried=done.queried)


# ---- The plain command, for a copy of this file that has no package beside it

FORMAT = 6  # of run folders and models
NOT_ALONE = "needs the package dal_runs: use a whole clone of dal"


def versions() -> dict[str, str]:
    libraries = {module.__name__: str(module.__version__) for module in (torch, np)}
    return dict(dal=__version__, source=digest(SOURCE)[:12], python=platform.python_version(), **libraries)


def provenance(corpus: Corpus, device: str) -> Values:
    """What a run's config.json holds beside its settings."""
    return dict(format=FORMAT, versions=versions(), hardware=hardware(device), corpus=digest(*corpus))


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(prog, allow_abbrev=False, **options)  # an abbreviation would break on a new flag

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def flag_help(spec: Field[Any], choices: Iterable[str]) -> str:
    """A setting's help text, with its choices and its value in each preset."""
    text = spec.metadata["help"] + (f": {', '.join(choices)}" if choices else "")
    thesis = " ".join(spec.default) if isinstance(spec.default, tuple) else spec.default
    fast = PRESETS["fast"].get(spec.name, thesis)
    if fast != thesis:
        return f"{text} (fast: {fast}; thesis: {thesis})"
    return text if fast in ("", None) else f"{text} (default: {fast})"


def add_flag(flags: Any, spec: Field[Any], several: bool, choices: Iterable[str]) -> None:
    about = flag_help(spec, choices)
    kind = str if value_type(spec) is tuple else value_type(spec)
    how: Values = dict(type=kind, nargs="+" if several else None, metavar="X")
    how = dict(action=argparse.BooleanOptionalAction) if kind is bool else how
    flags.add_argument(flag(spec.name), dest=spec.name, default=argparse.SUPPRESS, help=about, **how)


def plain_plan(argv: Sequence[str] | None) -> list[Experiment]:
    """The settings of each run that the arguments ask for."""
    flags = Parser("dal", usage="%(prog)s [command] [flags]", description=__doc__)
    flags.add_argument("command", nargs="?", default="simulate", help="simulate, or train on all labels")
    for spec in fields(Experiment):
        add_flag(flags, spec, spec.name in ("seed", "acq"), CHOICES.get(spec.name, ()))
    known, unknown = flags.parse_known_args(argv)
    given = vars(known)
    offered = dict(command=("simulate", "train"), dataset=("demo", *CORPORA), vectors=("glove", "none"))
    unknown += [given[name] for name in offered if name in given and given[name] not in offered[name]]
    unknown += [acq for acq in given.get("acq", []) if ".py:" in acq]
    require(not unknown, f"{' '.join(unknown)} is unknown (see --help), or {NOT_ALONE}")
    require(given.get("init") != 0, f"--init 0 {NOT_ALONE}")
    command = given.pop("command")
    for name in ("acq", "init", "rounds", "loop") if command == "train" else ():
        require(name not in given, f"train uses all labels at once: leave out {flag(name)}")
    seeds = [dict(seed=seed) for seed in given.get("seed", [0])]
    acqs = [dict(acq=acq) for acq in given.get("acq", [])] or [{}]
    return [settle_device(checked(command, given | seed | acq)) for seed in seeds for acq in acqs]


def plain_folder(s: Experiment) -> Path:
    """A run's folder. Its ending sets it apart from the package's, which hold a model and can be resumed."""
    what = "all-labels" if s.all_labels else f"{s.loop}-{s.posterior}-{s.acq}"
    key = digest(replace(s, out="", data_dir=""))[:8]
    return Path(s.out).expanduser() / f"{s.dataset}-{s.preset}-{what}-seed{s.seed}-{key}-alone"


def plain_command(argv: Sequence[str] | None) -> None:
    """Make the runs one after another, and print and store each round's row."""
    planned = list(dict.fromkeys(plain_plan(argv)))
    for folder in map(plain_folder, planned):
        require(not folder.exists(), f"{folder} holds a run already: delete it, or use another --out")
    first = planned[0]
    study = named_study(first)
    backend = settle_backend(study.task, first)
    print("This is `fast`, our own preset." if first.preset == "fast" else "This is the thesis's method.")
    print(f"device {first.device}, back end {backend} in {first.precision}; {hardware(first.device)}")
    for s in planned:
        folder = plain_folder(s)
        folder.mkdir(parents=True)  # fails if another process has taken it meanwhile
        s = replace(s, backend=backend)
        (folder / "config.json").write_text(json.dumps(vars(s) | provenance(study.corpus, s.device)))
        print(folder)
        for row in plain_rows(study, s):
            with (folder / "rounds.jsonl").open("a") as file:
                print(json.dumps(row), file=file)
            line = f"round {row['round']:3}  labels {row['labels']:5}  accuracy {row['accuracy']:.4f}"
            print(f"{line} on {row['tested']:,} {s.split} texts", flush=True)


def guarded(program: str, work: Callable[[], object], interrupted: str = "stopped") -> int:
    """Run a command, and return its exit status. A mistake becomes one line."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # on Linux, torch's large tensors get huge pages
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has every character
    try:
        work()
        return 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        status, problem = 130, interrupted
    except UserError as error:
        status, problem = 2, str(error)
    except torch.OutOfMemoryError:
        status, problem = 2, "the GPU is out of memory: free it, use a smaller model, or use --device cpu"
    except OSError as error:
        status, problem = 2, f"{error}: check the path, its permissions and the free space"
    note(f"{program}: {problem}")
    return status


# ---- The way to the packages


def package(module: str) -> Any:
    """A module of the packages, or None if this file is alone."""
    if not importlib.util.find_spec("dal_runs"):
        return None
    # The packages import `dal`, and must get this file, also when it is a script or has another name.
    if "dal" not in sys.modules:
        sys.modules["dal"] = types.ModuleType("dal")
        vars(sys.modules["dal"]).update(globals(), __name__="dal")
    imported = sys.modules["dal"]
    require(imported.SOURCE == SOURCE, f"another dal is imported, {imported.__file__}: use one in a process")
    return importlib.import_module(module)


def __getattr__(name: str) -> Any:
    """Names that are defined in the packages, such as `dal.simulate`."""
    if name not in IN_PACKAGES:
        raise AttributeError(f"module 'dal' has no attribute {name!r}")
    require(module := package(IN_PACKAGES[name]), f"dal.{name} {NOT_ALONE}")
    return getattr(module, name)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (default: the program's arguments), and return the exit status."""
    if command := package("dal_runs.command"):
        return command.main(argv)
    return guarded("dal", partial(plain_command, argv))


if __name__ == "__main__":
    sys.exit(main())
