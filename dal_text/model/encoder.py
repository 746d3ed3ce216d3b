"""A pretrained sentence encoder. Each text is encoded once, and its vector is kept on disk."""

import importlib.util
import re
import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.model.encoder_cache import cached, checksum, files_of, hub_is_silent, pinned, stamp
from dal_text.model.encoder_errors import one_line_if_unusable
from dal_text.settings import Settings

MAX_CHARACTERS = 20_000  # an encoder reads far fewer, but would cut all of a text into pieces first
CPU_CHARACTERS = 2000  # in a batch, which then stays in the processor's cache
E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
PROMPTS = ("classification", "query", "document", "passage")  # the names of prompts, the most fitting first


class OtherEncoder(dal.UserError):
    """A stored model's encoder is no longer where it was, or no longer the same."""


def is_installed() -> bool:
    return importlib.util.find_spec("sentence_transformers") is not None


def is_gone(name: str) -> bool:
    """Whether the name can only be a folder's, and there is none."""
    path = Path(name).expanduser()
    return (path.is_absolute() or name.startswith(".")) and not path.is_dir()


class Encoder:
    """`name` is a folder, or a model of the Hugging Face hub, perhaps with a revision after an @.

    `identity` is the checksum of the folder, or the name with its commit.
    """

    def __init__(self, name: str, device: str, precision: str) -> None:
        dal.require(is_installed(), '--encoder needs sentence-transformers: pip install ".[encoder]"')
        dal.require(not is_gone(name), f"there is no encoder in {name}: give its place with --encoder")
        folder = Path(name).expanduser()
        self.commit: str | None = None
        if folder.is_dir():
            self.name = str(folder.resolve())
            self.stamp = stamp(folder.resolve())
            self.identity = checksum(files_of(folder))
        else:
            self.name, _, revision = name.partition("@")
            self.commit = pinned(self.name, revision)
            self.identity = f"{self.name}@{self.commit}"
        self.is_e5 = bool(E5.search(Path(self.name).name))
        self.device = device
        self.precision = precision

    @cached_property
    def model(self) -> Any:
        """Loading takes seconds, so it waits until a text is missing from the cache."""
        same = self.commit or self.stamp == stamp(Path(self.name))
        dal.require(same, f"the encoder in {self.name} changed while it was in use: start again")
        with one_line_if_unusable(self.name), dal.stream("encoder"):  # it draws random numbers
            return load(self.name, self.commit, self.device, self.precision)

    @cached_property
    def prefix(self) -> str:
        """What is put before each text."""
        return cached(self.identity, "prefixes", [str(self.is_e5)], lambda _: [self.fitting_prompt()])[0]

    def fitting_prompt(self) -> str:
        if self.model.default_prompt_name:  # sentence-transformers applies that by itself
            return ""
        if self.is_e5:  # its card asks for this, and its files do not say so
            return "query: "
        prompts = {name.lower(): prompt for name, prompt in self.model.prompts.items()}
        return next(filter(None, map(prompts.get, PROMPTS)), "")

    def encode(self, texts: Sequence[str], prefix: str | None = None) -> Tensor:
        """Vectors [N, D] of length 1. A stored model gives the `prefix` that it was trained with."""
        prefix = self.prefix if prefix is None else prefix
        if prefix and not self.is_e5 and prefix == self.prefix:  # an encoder may pool without its prompt
            vectors = cached(self.identity, "prompted", texts, partial(self.fresh, prompt=prefix))
        else:
            vectors = cached(self.identity, "vectors", [prefix + text for text in texts], self.fresh)
        joined = b"".join(vectors)
        return torch.from_numpy(np.frombuffer(joined, "<f2").astype(np.float32)).view(len(texts), -1)

    def fresh(self, texts: list[str], prompt: str | None = None) -> list[bytes]:
        """A CPU's cores each take a small batch of their own, which is faster than sharing a large one."""
        starts = list(map(start_of, texts))
        on_cpu = self.device == "cpu"
        size = max(1, CPU_CHARACTERS // max(1, *map(len, starts))) if on_cpu else len(starts)
        encode = partial(self.model.encode, prompt=prompt, batch_size=size, show_progress_bar=False)
        with dal.one_core_each():
            batches = dal.parallel_map(encode, [starts[at : at + size] for at in range(0, len(starts), size)])
        vectors_ND = F.normalize(torch.tensor(np.concatenate(batches)).float())
        return [vector_D.astype("<f2").tobytes() for vector_D in vectors_ND.nan_to_num().numpy()]


def start_of(text: str) -> str:
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


@lru_cache(1)
def shared(name: str, device: str, precision: str, working_folder: Path, files: object) -> Encoder:
    return Encoder(name, device, precision)


def encoder_for(name: str, s: Settings) -> Encoder:
    """The runs and the rounds of one process share the loaded model, for as long as its files stay."""
    files = stamp(Path(name).expanduser())
    return shared(name, s.device, dal.torch_precision(s.precision), Path.cwd(), files)


def stored_encoder(name: str, identity: str, s: Settings) -> Encoder:
    """The encoder that a model was trained with."""
    if is_gone(name):
        raise OtherEncoder(f"the encoder in {name} has gone: give its new place with --encoder")
    encoder = encoder_for(identity if identity.startswith(f"{name}@") else name, s)
    if identity == encoder.identity:
        return encoder
    raise OtherEncoder(f"the encoder {name} has changed since the training: put it back, or train anew")


def load(name: str, revision: str | None, device: str, precision: str) -> Any:
    """The model, whose `encode(texts)` gives an array [N, D]."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    offline = revision is not None and hub_is_silent(name)
    plain = dict(attn_implementation="eager") if device == "cpu" else {}  # faster there, on short texts
    place: dal.Values = dict(revision=revision, local_files_only=offline)
    model = SentenceTransformer(name, device=device, model_kwargs=plain, **place)
    one_D, other_D = model.encode(["a 1", "b 2"], show_progress_bar=False)
    fix = "put its tokenizer's files, such as tokenizer.json, in its folder"
    dal.require(not np.allclose(one_D, other_D, atol=1e-5), f"the encoder {name} knows no words: {fix}")
    return model.to(torch.bfloat16) if precision == "bfloat16" else model
