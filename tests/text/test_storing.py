"""Models are stored without loss, and those of every release, in stored/, predict as they did."""

import json
from pathlib import Path

import pytest
import torch

import dal
from dal_text.rounds import Rounds
from helpers import TINY

STORED = Path(__file__).with_name("stored")
FORMER = sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.rglob("model.pt"))
TEXTS, TRUTH = map(list, zip(*dal.demo_examples()[:60], strict=True))
SMALL = TINY | dict(vectors="none", precision="float32")


def contents(folder):
    stored = {}
    for path in Path(folder).glob("*.pt"):
        stored |= torch.load(path, weights_only=True)
    return stored


def plain(value):
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("settings", [
    dict(calibrate=False), dict(), dict(tune_vectors=True), dict(linear=False), dict(encoder="mock"),
    dict(find="a"), dict(find="a", encoder="mock"), dict(classes=["a", "b", "c"]),
], ids=str)  # fmt: skip
def test_a_model_is_saved_loaded_and_saved_again_without_change(model, settings):
    texts = [f"{text} " * 8 for text in TEXTS]  # long enough for the LSTM to get evidence
    new = [*texts[40:45], "", "unheard of", texts[0] * 20]
    trained = next(dal.learn(texts, lambda rows: {}, dict(enumerate(TRUTH[:20])), **SMALL | settings))
    trained.save("first")
    dal.Classifier.load("first", "cpu").save("second")
    assert contents("first")["format"] == 6
    assert plain(contents("second")) == plain(contents("first"))
    loaded = dal.Classifier.load("second", "cpu")
    assert torch.allclose(loaded.predict(new), trained.predict(new), atol=1e-5)
    assert torch.allclose(loaded.sample(new), trained.sample(new), atol=1e-5)
    assert torch.allclose(loaded.sample(new[:3]), loaded.sample(new)[:, :3], atol=1e-5)


def test_every_kind_of_every_release_is_there():
    assert len(FORMER) == 1 + 3 * 6
    for name in FORMER:
        stored = contents(STORED / name)
        assert ("blend" in stored) == ("encoder" in name or "find" in name)
        assert ("layers" in stored) == name.endswith(("mix", "calibrated", "lstm"))


@pytest.mark.parametrize("name", FORMER)
def test_a_releases_model_predicts_and_samples_as_it_did_also_when_saved_again(model, name):
    folder = STORED / name
    expected = json.loads(folder.with_name("expected.json").read_text())
    texts, then = expected["texts"], expected["models"][folder.name]
    dal.Classifier.load(folder, "cpu").save("again")
    for loaded in (dal.Classifier.load(folder, "cpu"), dal.Classifier.load("again", "cpu")):
        assert torch.allclose(loaded.predict(texts), torch.tensor(then["probs"]), atol=1e-5)
        assert torch.allclose(loaded.sample(texts), torch.tensor(then["sample"]), atol=1e-5)


@pytest.mark.parametrize("kind", ["mix", "calibrated", "find"])
def test_a_former_model_is_never_asked_to_choose(kind):
    loaded, rounds = dal.Classifier.load(STORED / "0.5.0" / kind), Rounds(TEXTS, SMALL)
    loaded._lexicon = rounds.study.lexicon
    assert not rounds.adopt(loaded, {})
