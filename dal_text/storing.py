"""Stores a trained model in a folder, and loads it again."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal import FORMAT, AnyLstm, Layer, Lstm, Mix, Values, digest, read_errors, require
from dal_text import former
from dal_text.disk import save
from dal_text.model.calibration import Calibrated
from dal_text.model.encoded import Encoded
from dal_text.model.encoder import stored_encoder
from dal_text.model.find import Ranker
from dal_text.settings import Settings
from dal_text.study import Lexicon

SUFFIXES = ("", "_bias", "_log_std")  # of a layer's tensors


def lstm_state(model: Lstm) -> Values:
    layers: Values = {}
    names = ("lstm", "hidden", "head") if model.s.hidden else ("lstm", "head")
    for name, layer in zip(names, model.network.each(Tensor.cpu).layers(), strict=True):
        layers |= {name + suffix: tensor for suffix, tensor in zip(SUFFIXES, layer.tensors(), strict=False)}
    return {"table": model.network.table_VD.cpu(), "layers": layers}


def teacher_state(model: Mix | Ranker) -> Values:
    (terms, weight_FC, bias_C), *others = model.teacher.linears
    stored: Values = dict(linear=dict(terms=tuple(terms), weight=weight_FC, bias=bias_C, drop=model.drop))
    for (encoder, prefix, centre_D), weight_DC, bias_C in others:
        stored["encoder"] = encoder.name, encoder.identity
        stored["encoded"] = dict(prefix=prefix, centre=centre_D, weight=weight_DC, bias=bias_C)
    return stored


def mix_state(model: Mix) -> Values:
    """Frozen vectors are stored for words only, and apart from the evidence, which each round changes."""
    stored = lstm_state(model.lstm) | teacher_state(model)
    terms, _, bias_C = model.teacher.linears[0]
    stored["linear"]["lstm_factor"] = model.lstm_factor
    if not model.lstm.s.tune_vectors:
        classes = len(bias_C)
        vectors_FD, evidence_FE = stored["table"].tensor_split([-classes * dal.evidence_copies(classes)], 1)
        stored["table"] = vectors_FD[len(terms.pairs_P) :].clone()
        stored["linear"]["evidence"] = evidence_FE[:, :classes].clone()
    return stored


def state(model: Any) -> Values:
    """A model's tensors, by the names that they are stored under."""
    match model:
        case Calibrated():
            return state(model.model) | {"calibration": model.factor}
        case Mix():
            return mix_state(model)
        case Ranker():
            return teacher_state(model)
        case Lstm():
            return lstm_state(model)
    return model.state()


def restore_lstm(stored: Values, s: Settings) -> AnyLstm:
    def layer(name: str) -> Layer:
        tensors = [stored["layers"][name + end] for end in SUFFIXES if name + end in stored["layers"]]
        return (dal.Gaussian if s.posterior == "bbb" else Layer)(*(tensor.to(s.device) for tensor in tensors))

    table_VD, linear = stored["table"], stored.get("linear")
    if linear and "evidence" in linear:
        terms = dal.Terms(*linear["terms"])
        added = len(terms.pairs_P) + len(table_VD) - len(linear["evidence"])  # spare words have none
        table_VD = dal.term_table(table_VD, terms, F.pad(linear["evidence"], (0, 0, 0, added)))
    head = (layer("hidden"), layer("head")) if s.hidden else (layer("head"),)
    kind = {"bbb": dal.BayesLstm, "ensemble": dal.Ensemble}.get(s.posterior, AnyLstm)
    return kind(dal.Network(table_VD.to(s.device), layer("lstm"), head), s, dal.Engine.of(s))


def restore_teacher(stored: Values, s: Settings) -> dal.Teacher:
    linear = stored["linear"]
    linears = [dal.Linear(dal.Terms(*linear["terms"]), linear["weight"], linear["bias"])]
    if encoded := stored.get("encoded"):
        name, identity = stored["encoder"]
        block = Encoded(stored_encoder(name, identity, s), encoded["prefix"], encoded["centre"])
        linears.append(dal.Linear(block, encoded["weight"], encoded["bias"]))
    return dal.Teacher(linears)


def restore(stored: Values, s: Settings) -> dal.Model:
    """The model whose `state` this is."""
    if "calibration" in stored:
        inner = {name: value for name, value in stored.items() if name != "calibration"}
        return Calibrated(restore(inner, s), stored["calibration"])
    if "former" in stored:
        return former.restore(stored, s, restore)
    linear = stored.get("linear")
    if not linear:
        return restore_lstm(stored, s)
    teacher = restore_teacher(stored, s)
    if "layers" not in stored:
        return Ranker(teacher, linear["drop"])
    reads = partial(dal.first_terms, teacher.linears[0].block, s.max_words)
    return Mix(restore_lstm(stored, s), reads, linear["lstm_factor"], teacher, linear["drop"])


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
        stored = former.migrated(stored | torch.load(vectors, weights_only=True))
    return stored | dict(settings=Settings.restore(stored["settings"]), lexicon=Lexicon(*stored["lexicon"]))
