"""Stores a trained model in a folder, and loads it again."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal import FORMAT, Layer, Lstm, Mix, Texts, TunedLstm, Values, digest, read_errors, require
from dal_text.disk import save
from dal_text.settings import Settings
from dal_text.study import Lexicon

SUFFIXES = ("", "_bias", "_log_std")  # of a layer's tensors


class Tails(NamedTuple):
    """What the LSTM of a model from before format 5 reads: a text's last `size` words; all for 0."""

    size: int

    def __call__(self, texts: Texts) -> Texts:
        lengths_N = texts.lengths_N.clamp(max=self.size) if self.size else texts.lengths_N
        return Texts(texts.words, texts.starts_N + texts.lengths_N - lengths_N, lengths_N)


def mix_state(model: Mix) -> Values:
    """Frozen vectors are stored for words only, and apart from the evidence, which each round changes."""
    stored = state(model.lstm)
    terms, weight_FC, bias_C = model.linear
    linear: Values = dict(terms=tuple(terms), weight=weight_FC, bias=bias_C)
    linear |= dict(lstm_factor=model.lstm_factor, drop=model.drop)
    if isinstance(model.reads, Tails):
        linear["tail"] = model.reads.size
    elif not model.lstm.s.tune_vectors:
        classes = len(bias_C)
        vectors_FD, evidence_FE = stored["table"].tensor_split([-classes * dal.evidence_copies(classes)], 1)
        stored["table"] = vectors_FD[len(terms.pairs_P) :].clone()
        linear["evidence"] = evidence_FE[:, :classes].clone()
    return stored | {"linear": linear}


def state(model: Any) -> Values:
    """A model's tensors, by the names that they are stored under."""
    if isinstance(model, Mix):
        return mix_state(model)
    if not isinstance(model, Lstm):
        return model.state()
    layers: Values = {}
    names = ("lstm", "hidden", "head") if model.s.hidden else ("lstm", "head")
    for name, layer in zip(names, model.network.each(Tensor.cpu).layers(), strict=True):
        layers |= {name + suffix: tensor for suffix, tensor in zip(SUFFIXES, layer.tensors(), strict=False)}
    return {"table": model.network.table_VD.cpu(), "layers": layers, "linear": None}


def restore(stored: Values, s: Settings) -> dal.Model:
    """The model that `state` stored: an LSTM, with its teacher if it has one."""

    def layer(name: str) -> Layer:
        tensors = [stored["layers"][name + end] for end in SUFFIXES if name + end in stored["layers"]]
        return (dal.Gaussian if s.posterior == "bbb" else Layer)(*(tensor.to(s.device) for tensor in tensors))

    def lstm(table_VD: Tensor) -> TunedLstm:
        head = (layer("hidden"), layer("head")) if s.hidden else (layer("head"),)
        network = dal.Network(table_VD.to(s.device), layer("lstm"), head)
        kind = {"bbb": dal.BayesLstm, "ensemble": dal.Ensemble}.get(s.posterior, TunedLstm)
        return kind(network, s, dal.Engine.of(s))

    table_VD, path = stored["table"], stored["linear"]
    if not path:
        return lstm(table_VD)
    terms = dal.Terms(*path["terms"])
    if "evidence" in path:
        added = len(terms.pairs_P) + len(table_VD) - len(path["evidence"])  # spare words have none
        table_VD = dal.term_table(table_VD, terms, F.pad(path["evidence"], (0, 0, 0, added)))
    reads: Any = Tails(path["tail"]) if "tail" in path else terms.ids
    linear = dal.Linear(terms, path["weight"], path["bias"])
    return Mix(lstm(table_VD), reads, path["lstm_factor"], linear, path["drop"])


def migrated(stored: Values) -> Values:
    """A model of an earlier format, with its teacher as today's format has it."""
    path = stored.get("linear")
    if not path or stored["format"] >= 5:
        return stored
    if isinstance(path, dict):
        tail = 0 if stored["settings"].get("old_linear") else stored["settings"].get("tail", 0)
        return stored | {"linear": path | dict(tail=tail)}
    idf_V, weight_VC, bias_C = path  # single words, alike in all passes, with half the say
    terms = torch.zeros(0, dtype=torch.long), idf_V
    path = dict(terms=terms, weight=weight_VC / 2, bias=bias_C / 2, lstm_factor=0.5, drop=0.0, tail=0)
    return stored | {"linear": path}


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
    with read_errors(folder / "model.pt", fix.format("it")):
        stored = torch.load(folder / "model.pt", weights_only=True)
        newer = stored["format"] > FORMAT
        vectors = folder / Path(stored["vectors"]).name
    require(not newer, f"a newer dal wrote {folder / 'model.pt'}: upgrade dal")
    with read_errors(vectors, fix.format("it and model.pt")):
        stored = migrated(stored | torch.load(vectors, weights_only=True))
    return stored | dict(settings=Settings.restore(stored["settings"]), lexicon=Lexicon(*stored["lexicon"]))
