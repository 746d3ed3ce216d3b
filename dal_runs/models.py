"""Stores a trained model in a folder, and loads it again."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dal import (
    FORMAT,
    BayesLstm,
    Ensemble,
    Gaussian,
    Layer,
    Lexicon,
    Linear,
    Lstm,
    Model,
    Network,
    Terms,
    TunedLstm,
    Values,
    WithLinear,
    digest,
    reading,
    require,
)
from dal_runs import old_linear
from dal_runs.cache import save
from dal_runs.settings import Settings, stored_settings

SUFFIXES = ("", "_bias", "_log_std")  # of a layer's tensors


def state(model: Any) -> Values:
    """A model's tensors, by the names that they are stored under."""
    if isinstance(model, WithLinear):
        lstm, linear, lstm_factor, drop = model
        path = dict(terms=tuple(linear.terms), weight=linear.weight_FC, bias=linear.bias_C)
        return state(lstm) | {"linear": path | dict(lstm_factor=lstm_factor, drop=drop)}
    if not isinstance(model, Lstm):
        return model.state()
    layers: Values = {}
    names = ("lstm", "hidden", "head") if model.s.hidden else ("lstm", "head")
    for name, layer in zip(names, model.network.each(Tensor.cpu).layers(), strict=True):
        layers |= {name + suffix: tensor for suffix, tensor in zip(SUFFIXES, layer.tensors(), strict=False)}
    return {"table": model.network.table_VD.cpu(), "layers": layers, "linear": None}


def restore(stored: Values, s: Settings) -> Model:
    """The model that `state` stored: an LSTM, with its linear path if it has one."""

    def layer(name: str) -> Layer:
        tensors = [stored["layers"][name + end] for end in SUFFIXES if name + end in stored["layers"]]
        return (Gaussian if s.posterior == "bbb" else Layer)(*(tensor.to(s.device) for tensor in tensors))

    head = (layer("hidden"), layer("head")) if s.hidden else (layer("head"),)
    network = Network(stored["table"].to(s.device), layer("lstm"), head)
    lstm = {"bbb": BayesLstm, "ensemble": Ensemble}.get(s.posterior, TunedLstm)(network, s)
    path = stored["linear"]
    if not path:
        return lstm
    if isinstance(path, tuple):  # up to format 3
        return old_linear.as_model(lstm, *path)
    linear = Linear(Terms(*path["terms"]), path["weight"], path["bias"])
    return WithLinear(lstm, linear, path["lstm_factor"], path["drop"])


def save_model(folder: Path, content: Values, lexicon: Lexicon, s: Settings) -> None:
    """Replace the folder's model with `content`: a `state`, with `classes` and `notes`.

    The vocabulary and frozen word vectors have a file of their own, which is written once.
    """
    content = content | dict(format=FORMAT, settings=s.plain())
    frozen = {"table": content.pop("table")} if "table" in content and not s.tune_vectors else {}
    vectors = folder / f"vectors-{digest(*lexicon, *frozen.values())[:8]}.pt"
    if not (vectors.exists() and (folder / "model.pt").exists()):
        save(vectors, frozen | {"lexicon": tuple(lexicon)})
    save(folder / "model.pt", content | {"vectors": vectors.name})
    for old in set(folder.glob(f"vectors-{'[0-9a-f]' * 8}.pt")) - {vectors}:
        old.unlink()


def load_model(folder: Path) -> Values:
    """All that `save_model` stored, with its `settings` and `lexicon`."""
    require((folder / "model.pt").exists(), f"{folder} holds no model.pt: give the folder of one trained run")
    fix = "it is damaged; restore it, or train anew after deleting {} (in a simulation, the folder)"
    with reading(folder / "model.pt", fix.format("it")):
        stored = torch.load(folder / "model.pt", weights_only=True)
        newer = stored["format"] > FORMAT
        vectors = folder / Path(stored["vectors"]).name
    require(not newer, f"a newer dal wrote {folder / 'model.pt'}: upgrade dal")
    with reading(vectors, fix.format("it and model.pt")):
        stored |= torch.load(vectors, weights_only=True)
    return stored | dict(settings=stored_settings(stored["settings"]), lexicon=Lexicon(*stored["lexicon"]))
