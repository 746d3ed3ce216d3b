"""The uncertainty report."""

import shutil
from pathlib import Path

import pytest
import torch
from sklearn.metrics import roc_auc_score

import dal
import plot
from dal_plot.curves_csv import read_table
from dal_runs import uncertainty
from helpers import SMALL, demo, refusal, tiny


def test_the_auroc_is_scikit_learns_with_ties():
    flagged, others = torch.randint(5, [30]).double(), torch.randint(4, [50]).double()
    expected = roc_auc_score([1] * 30 + [0] * 50, torch.cat([flagged, others]))
    assert uncertainty.auroc(flagged, others) == pytest.approx(expected)


def test_a_score_that_knows_only_the_length_cannot_flag_foreign_texts():
    familiar = ["a " * n for n in (2, 3, 3, 3, 9, 0)]
    kept, alike = uncertainty.matched(["b " * n for n in (3, 5, 9, 9, 40)], familiar, tiny(max_words=9))
    assert [len(text.split()) for text in kept] == [3, 9, 9, 40]
    foreign, own = torch.tensor([3.0, 9, 9, 9]), torch.tensor([2.0, 3, 3, 3, 9, 0])
    assert uncertainty.auroc(foreign, own) > 0.8
    assert uncertainty.auroc(foreign, own, alike) == 0.5


def test_sample_takes_the_number_of_passes():
    model = dal.Classifier.load(dal.simulate(**SMALL | dict(rounds=0))[0].folder)
    assert [len(model.sample(["topic1word1"], *count)) for count in ([], [9])] == [4, 9]
    with pytest.raises(dal.UserError, match="passes is 0"):
        model.sample(["topic1word1"], passes=0)


def test_the_report_measures_the_stored_models_and_redraws_from_its_table(capsys, monkeypatch):
    monkeypatch.setattr("dal_plot.uncertainty.save", lambda *_: None)
    settings = dict(posterior=["dropout", "softmax", "ensemble"], members=3, acq="entropy", rounds=1)
    runs = dal.simulate(**SMALL | settings)
    (shutil.copytree(runs[0].folder, Path("runs/bare")) / "model.pt").unlink()
    examples = dal.demo_examples()
    foreign = [f"filler{n} filler{n // 2} unheard of words" for n in range(40)]
    Path("other.txt").write_text("\n".join(foreign + [text for text, _ in examples[:99]]))
    capsys.readouterr()
    assert plot.main("runs --uncertainty --foreign other.txt demo --passes 2 9".split()) == 0
    out, err = capsys.readouterr()
    assert "bare: it holds no model" in err and "Left out demo: under 20 new texts" in err
    points = read_table(Path("figures/uncertainty.csv"))
    found = {(p.recipe.get("posterior"), p.recipe.acq, p.recipe.get("T")): p.metrics for p in points}
    assert {key[2] for key in found if key[0] == "ensemble"} == {"1", "2", "3"}
    assert [key for key in found if key[0] == "softmax"] == [("softmax", "softmax", "1")]
    assert found[None, "softmax", "1"]["accuracy"] == runs[0].rows[-1]["accuracy"]

    model = dal.Classifier.load(runs[0].folder)
    texts, truth = zip(*(examples[row] for row in demo().corpus.splits["test"]), strict=True)
    probs = model.sample(texts, 9)
    wrong = [model.classes[at] != label for at, label in zip(probs.mean(0).argmax(1), truth, strict=True)]
    bald = dal.acquire("bald", probs)
    assert found[None, "bald", "9"]["wrong"] == pytest.approx(roc_auc_score(wrong, bald), abs=1e-3)
    as_long = bald[[len(text.split()) == 5 for text in texts]]
    scores = torch.cat([dal.acquire("bald", model.sample(foreign, 9)), as_long])
    expected = roc_auc_score([1] * 40 + [0] * len(as_long), scores)
    assert found[None, "bald", "9"]["foreign:other"] == pytest.approx(expected, abs=1e-3)

    assert plot.main(["figures/uncertainty.csv", "--uncertainty"]) == 0
    assert capsys.readouterr().out == out
    assert "add --uncertainty" in refusal(capsys, ["runs", "--foreign", "demo"], plot.main)
    assert "nowhere" in refusal(capsys, ["runs", "--uncertainty", "--foreign", "nowhere.csv"], plot.main)
