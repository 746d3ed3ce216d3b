import hashlib
import os
import shutil
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import dal
import using
from dal_runs.metrics import metrics
from dal_runs.settings import configure
from dal_text import disk, former
from dal_text.model import encoded, encoder, encoder_cache
from dal_text.model.encoded import Encoded
from dal_text.rounds import Rounds
from helpers import TINY, flags, refusal, run, spy

pytestmark = pytest.mark.slow

TEXTS, TRUTH = map(list, zip(*dal.demo_examples()[:300], strict=True))
SMALL = TINY | dict(vectors="none", encoder="mock", precision="float32")


@pytest.fixture
def small_demo(monkeypatch):
    monkeypatch.setattr(dal, "demo_examples", lambda: list(zip(TEXTS, TRUTH, strict=True)))


def fresh(name="mock"):
    return encoder.Encoder(name, "cpu", "float32")


def first(labels, **settings):
    return next(dal.learn(TEXTS, lambda rows: {}, dict(enumerate(labels)), **SMALL | settings))


def accuracy(classifier, truth):
    return metrics(classifier.predict(TEXTS[150:]), truth[150:], classifier.classes)["accuracy"]


def test_a_text_is_encoded_once_and_keeps_its_place(model):
    vectors = fresh().encode(["b", "a long one", "b", ""])
    again = fresh().encode(["", "new", "b"])
    assert sorted(model.seen) == ["", "a long one", "b", "new"]
    assert torch.equal(again[[0, 2, 2]], vectors[[3, 0, 2]]) and not torch.equal(vectors[0], vectors[1])
    assert vectors.norm(dim=1).tolist() == pytest.approx([1] * 4, abs=1e-3)
    fresh("another").encode(["b"])
    assert model.seen.count("b") == 2


def test_an_interruption_keeps_the_finished_batches(model):
    def hint(text):
        if len(model.seen) > encoder_cache.BATCH:
            raise KeyboardInterrupt
        return 0

    model.hint = hint
    with pytest.raises(KeyboardInterrupt):
        fresh().encode(TEXTS[:100])
    model.seen.clear()
    fresh().encode(TEXTS[:100])
    assert len(model.seen) == 100 - encoder_cache.BATCH


def test_huge_and_broken_texts_reach_the_model_short_and_valid(model):
    fresh().encode(["word " * 100_000, "half a pair \ud83d"])
    assert len(model.seen[0]) == encoder.MAX_CHARACTERS and model.seen[1] == "half a pair ?"


def test_a_damaged_cache_is_named(model):
    fresh().encode(["a"])
    for path in Path("cache").rglob("*.sqlite"):
        path.write_text("no database " * 100)
    with pytest.raises(dal.UserError, match="sqlite.*delete it"):
        fresh().encode(["a"])


def test_a_missing_model_is_one_line(model, small_demo, monkeypatch, capsys):
    monkeypatch.setattr(encoder, "load", lambda name, *rest: Path(name).read_bytes())
    assert "cannot read mistyped" in refusal(capsys, flags(encoder="mistyped", jobs=1))


def hub_error(kind):
    """As transformers wraps it."""
    error = OSError("We couldn't load it. Check your connection.")
    error.__cause__ = type(kind, (Exception,), {})()
    return error


@pytest.mark.parametrize("step", ["commit_of", "load"])
@pytest.mark.parametrize("error, cause", [
    (ValueError("It has custom code. Please pass `trust_remote_code=True`."), "needs code of its own"),
    (hub_error("LocalEntryNotFoundError"), "not downloaded yet, and huggingface.co cannot be reached"),
    (hub_error("RepositoryNotFoundError"), "neither a folder nor a public model"),
    (hub_error("GatedRepoError"), "is gated"),
    (hub_error("ProxyError"), "the proxy refuses"),
])  # fmt: skip
def test_the_cause_of_an_unusable_encoder_is_named(model, monkeypatch, step, error, cause):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(encoder if step == "load" else encoder_cache, step, fail)
    with pytest.raises(dal.UserError, match=cause):
        fresh().encode(["a"])


class RefusingProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(self.server.status)


@pytest.fixture
def proxy(monkeypatch, tmp_path):
    """The hub's own client meets it on the loopback. It takes connections, and is silent until it serves."""
    hub = pytest.importorskip("huggingface_hub")
    with HTTPServer(("127.0.0.1", 0), RefusingProxy) as server:
        address = f"127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@{address}")
        settings = dict(ENDPOINT=f"https://{address}", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE=False)
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", settings["ENDPOINT"])
        hub.close_session()  # a client reads its proxy when it is made
        yield server
        hub.close_session()


@pytest.mark.parametrize("status", [403, 407, None])
def test_a_proxy_that_refuses_the_hubs_own_client_is_named(proxy, status):
    """Without a status, the proxy is down."""
    proxy.status = status
    threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
    if not status:
        proxy.shutdown()
        proxy.server_close()
    with pytest.raises(dal.UserError, match="the proxy refuses.*HTTPS_PROXY") as refused:
        encoder_cache.pinned("some/encoder", "")
    proxy.shutdown()
    assert "secret" not in str(refused.value)


def test_behind_a_silent_proxy_only_what_is_downloaded_is_used(proxy, monkeypatch, tmp_path):
    monkeypatch.setattr(dal, "STALLED_SECONDS", 0.05)
    with pytest.raises(dal.UserError, match="not downloaded yet.*HTTPS_PROXY"):
        encoder_cache.pinned("silent", "")

    commit, stored = "a" * 40, tmp_path / "models--sentence-transformers--silent"
    (stored / "snapshots" / commit).mkdir(parents=True)
    disk.write(stored / "refs" / "main", commit)
    assert encoder_cache.pinned("silent", "") == commit

    library = MagicMock()
    library.SentenceTransformer().encode.return_value = np.eye(2)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setitem(sys.modules, "transformers.utils", MagicMock())
    encoder.load("silent", commit, "cpu", "float32")
    assert library.SentenceTransformer.call_args.kwargs["local_files_only"]


def test_an_encoder_that_cannot_tell_words_apart_is_refused(monkeypatch):
    blind = SimpleNamespace(encode=lambda texts, **options: np.ones((len(texts), 4)))
    library = SimpleNamespace(SentenceTransformer=lambda name, **options: blind)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setitem(sys.modules, "transformers.utils", MagicMock())
    with pytest.raises(dal.UserError, match="knows no words.*tokenizer.json"):
        encoder.load("mine", None, "cpu", "float32")
    blind.encode = lambda texts, **options: np.eye(len(texts))
    assert encoder.load("mine", None, "cpu", "float32") is blind


def test_a_name_keeps_to_its_first_revision_and_a_stored_model_to_its_own(model):
    first(TRUTH[:30]).save("model")
    model.commit = "b" * 40
    fresh().encode(["new"])
    shutil.rmtree("cache")
    encoder.shared.cache_clear()
    dal.Classifier.load("model").predict(["newer"])
    assert set(model.loads) == {("mock", "a" * 40)}
    fresh().encode(["newer"])
    assert model.loads[-1] == ("mock", "b" * 40)
    assert model.seen.count("newer") == 2


def test_of_a_long_text_the_start_and_the_end_are_encoded_and_one_line_says_so(model, capsys):
    words = [f"word{n}" for n in range(300)]
    next(dal.learn([*TEXTS[:30], " ".join(words)], lambda rows: {}, dict(enumerate(TRUTH[:9])), **SMALL))
    assert max(model.seen, key=len).split() == words[:40] + words[-130:]
    assert capsys.readouterr().err.count("the first 40 and the last 130 words") == 1
    assert encoded.ends_of("two\nlines") == "two\nlines"


def test_a_folder_that_changes_is_loaded_anew(model):
    disk.write(Path("mine/weights"), "first")
    unloaded = fresh("mine")
    first(TRUTH[:30], encoder="mine")
    disk.write(Path("mine/weights"), "second")
    first(TRUTH[:30], encoder="mine")
    assert len(model.loads) == 2
    assert model.seen.count(TEXTS[0]) == 2
    with pytest.raises(dal.UserError, match="changed while it was in use"):
        unloaded.encode(["new"])


def test_an_edited_readme_or_a_move_keeps_the_model(model):
    disk.write(Path("mine/weights"), "first")
    trained = first(TRUTH[:30], encoder="mine")
    trained.save("model")
    before = trained.predict(TEXTS[:5])
    disk.write(Path("mine/README.md"), "notes")
    dal.Classifier.load("model")
    Path("mine").rename("moved")
    with pytest.raises(dal.UserError, match="give its new place"):
        dal.Classifier.load("model")
    loaded = dal.Classifier.load("model", encoder="moved")
    assert torch.allclose(loaded.predict(TEXTS[:5]), before, atol=1e-5)


def test_the_encoders_that_dal_0_3_stored_are_found(model):
    s = configure(device="cpu")
    disk.write(Path("mine/README.md"), "notes")
    disk.write(Path("mine/weights"), "first")
    stored = hashlib.sha256(hashlib.sha256(b"notes").digest() + hashlib.sha256(b"first").digest()).hexdigest()
    assert former.encoder_of("mine", stored, s).name == str(Path("mine").resolve())
    assert former.encoder_of("mock", "mock", s).commit == model.commit


def test_a_labelled_folder_follows_its_encoder(model, capsys):
    disk.write(Path("mine/weights"), "first")
    using.write_tickets(using.tickets(30), labelled=10)
    using.run(*using.LABEL, "--encoder", "mine", keys="q")
    before = using.predictions(capsys)
    Path("mine").rename("moved")
    assert "give its place with --encoder" in using.refusal(capsys, *using.PREDICT)
    assert using.predictions(capsys, *using.PREDICT, "--encoder", "moved") == before
    using.run(*using.LABEL, "--encoder", "moved", keys="q")
    disk.write(Path("moved/weights"), "second")
    assert "Training" in using.output(capsys, *using.PREDICT).err


@pytest.mark.parametrize("form", [tuple, list, np.array, torch.tensor, lambda row: [row]])
@pytest.mark.parametrize("row", [[0, 0, 1], [0, 0]])
def test_one_hot_labels_are_refused(form, row):
    with pytest.raises(dal.UserError, match="one class for a text"):
        first([form(row)], encoder=None)


def test_a_tuple_or_tensor_of_one_is_its_member():
    assert first([(0,), torch.tensor([1]), torch.tensor(2)], encoder=None).classes == ["0", "1", "2"]


def test_without_the_extra_only_the_encoder_is_refused(small_demo, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "[encoder]" in refusal(capsys, flags(encoder="absent", jobs=1))
    with pytest.raises(dal.UserError, match="pip install"):
        first(TRUTH[:30], encoder="absent")
    assert first(TRUTH[:30], encoder=None).classes == ["a", "b", "c"]


@pytest.mark.parametrize("acq", dal.ACQUISITIONS)
def test_every_acquisition_works_from_python(model, acq):
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return {row: TRUTH[row] for row in rows}

    *_, last = dal.learn(TEXTS, oracle, dict(enumerate(TRUTH[:25])), **SMALL | dict(acq=acq, rounds=1))
    assert len(set(asked) - set(range(25))) == 5
    scores = dal.acquire(acq, last.sample(TEXTS[:40]))
    assert scores.isfinite().all() and (scores.std() > 0 or acq == "cover")


@pytest.mark.parametrize("settings", [
    dict(acq="bald"),
    dict(loop="ceal"),
    dict(loop="continuous"),
    dict(loop="head"),
    dict(posterior="softmax"),
    dict(posterior="ensemble", members=2, acq="bald"),
    dict(posterior="bbb", acq="bald"),
    dict(find="a"),
])  # fmt: skip
def test_every_loop_and_posterior_resumes_to_the_same_rows(model, small_demo, settings):
    run(encoder="mock", init=25, rounds=1, **settings)
    resumed = run(encoder="mock", init=25, **settings)
    unbroken = run(encoder="mock", init=25, out="unbroken", **settings)
    for name, rows in unbroken.items():  # a loaded model computes TF-IDF anew, which rounds differently
        assert resumed[name][-1].pop("scores", []) == pytest.approx(rows[-1].pop("scores", []), abs=1e-5)
    assert resumed == unbroken
    assert [[row["labels"] for row in rows] for rows in resumed.values()] == [[25, 30, 35]]
    assert len(model.seen) == len(set(model.seen)) > 0


def test_an_encoder_that_knows_the_classes_decides_and_has_passes(model):
    def hint(text):
        return zlib.adler32(text.encode()) % 3

    model.hint = hint
    truth = [str(hint(text)) for text in TEXTS]  # the words do not tell
    classifier = first(truth[:150])
    assert accuracy(classifier, truth) > 0.95
    assert dal.acquire("bald", classifier.sample(TEXTS[150:])).min() > 0


def test_an_encoder_that_knows_nothing_does_little_harm(model):
    able = dict(units=16, steps=60, pool_dims=32, lr=0.02)
    blended, alone = (first(TRUTH[:150], encoder=name, **able) for name in ("mock", None))
    assert accuracy(blended, TRUTH) > accuracy(alone, TRUTH) - 0.03 > 0.7


def test_a_stored_model_finds_its_encoders_folder_from_elsewhere_and_notices_a_change(model, monkeypatch):
    weights = Path("mine/weights").resolve()
    disk.write(weights, "first")
    first(TRUTH[:30], encoder=Path("mine")).save("model")
    monkeypatch.chdir("model")
    assert dal.Classifier.load(".").predict(["a"]).shape == (1, 3)
    disk.write(weights, "second")
    with pytest.raises(dal.UserError, match="has changed"):
        dal.Classifier.load(".")


def test_a_rare_class_is_still_predicted(model):
    truth = ["yes" if "topic7word" in text else "no" for text in TEXTS]
    classifier = first(truth[:150], steps=20, pool_dims=32, lr=0.01)
    recall = metrics(classifier.predict(TEXTS), truth, classifier.classes)["recall"]
    assert truth.count("yes") < 15 and recall["yes"] >= 0.75 and recall["no"] > 0.98


def test_covering_compares_the_encoders_vectors_and_badge_the_lstms_features(model, small_demo, monkeypatch):
    covers, badges = spy(monkeypatch, "cover"), spy(monkeypatch, "badge")
    run(encoder="mock", acq="badge cover", rounds=1, units=5)
    assert [points.shape for points, _ in covers] == [(60, 16)]
    assert [features.shape for _, features, _ in badges] == [(60, 10)]


@pytest.mark.parametrize("name, prefix", [
    ("intfloat/e5-small-v2", "query: "), ("intfloat/multilingual-e5-base", "query: "),
    ("intfloat/multilingual-e5-large-instruct", ""), ("all-MiniLM-L6-v2", ""),
])  # fmt: skip
def test_an_e5_encoder_gets_its_prefix(model, name, prefix):
    fresh(name).encode(["a text"])
    assert model.seen == [prefix + "a text"]


@pytest.mark.parametrize("name, prompts, default, seen", [
    ("a/b", dict(query="q", document="d", Classification="c"), None, "<c>a text"),
    ("a/b", dict(query="q", document="d"), None, "<q>a text"),
    ("a/b", dict(query="", document="d"), None, "<d>a text"),
    ("a/b", dict(code="c"), None, "a text"),
    ("a/b", dict(query="q", other="o"), "other", "<o>a text"),
    ("a/e5-small", dict(query="query: "), "query", "<query: >a text"),
])  # fmt: skip
def test_an_encoders_prompt_is_used_once_and_as_a_prompt(model, name, prompts, default, seen):
    model.prompts, model.default_prompt_name = prompts, default
    assert torch.equal(fresh(name).encode(["a text"]), fresh(name).encode(["a text"]))
    assert model.seen == [seen] and len(model.loads) == 1


@pytest.mark.parametrize("name, default, prefix, seen", [
    ("a/b", None, "", "new"),
    ("a/b", "query", "", "<query: >new"),
    ("a/e5-small", None, "query: ", "query: new"),
    ("a/e5-small", "query", "query: ", "<query: >query: new"),
])  # fmt: skip
def test_a_model_stored_without_its_encoders_prompt_reads_as_it_did(model, name, default, prefix, seen):
    model.prompts, model.default_prompt_name = dict(query="query: "), default
    fresh(name).encode(["new"], prefix)
    assert model.seen == [seen]


def test_a_stored_model_keeps_its_prompt(model):
    model.prompts = dict(classification="c")
    first(TRUTH[:30]).save("model")
    encoder.shared.cache_clear()
    dal.Classifier.load("model").predict(["new"])
    assert model.seen[-1] == "<c>new"


def test_vectors_are_centred(model):
    rounds = Rounds(TEXTS, SMALL)
    vectors = Encoded.fit(fresh(), rounds.study.task).features(rounds.study.task.texts)
    assert fresh().encode(TEXTS).mean(0).norm() > 0.8  # the mock's all point one way
    assert vectors.mean(0).norm() < 0.05 * encoded.LENGTH
