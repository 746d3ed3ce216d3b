import pytest
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.kernel_ridge import KernelRidge

from dal_label.report import held_out
from dal_text.model import ridge
from dal_text.model.ridge import Points
from dal_text.model.tfidf import Wording


def sample(count):
    """Whole vectors, the same as points, and their classes."""
    labels = torch.arange(count) % 3
    whole = F.normalize(
        torch.randn(count, 12) * (torch.rand(count, 12) < 0.7) + 5 * F.one_hot(4 * labels, 12)
    )
    return whole, Points(scipy.sparse.csr_matrix(whole[:, :7].numpy()), whole[:, 7:]), labels


def test_scores_are_scikit_learns(monkeypatch):
    monkeypatch.setattr(ridge, "CHUNK", 7)
    whole, points, labels = sample(40)
    noise = 0.1 + torch.rand(30)
    regression, _ = ridge.fit(points[torch.arange(30)], labels[:30], 3, 1.5, noise)
    theirs = KernelRidge(kernel="rbf", gamma=1.5 / 2)
    theirs.fit(whole[:30].numpy(), (F.one_hot(labels[:30]) - 1 / 3).numpy(), (1 / noise).numpy())
    expected = torch.tensor(theirs.predict(whole[30:].numpy())).float()
    assert torch.allclose(regression.scores(points[torch.arange(30, 40)]), expected, atol=1e-4)


def test_a_held_out_score_is_that_of_a_fit_without_the_text():
    _, points, labels = sample(20)
    _, scores = ridge.fit(points, labels, 3, 1.5, 0.1)
    for left_out in (0, 7, 19):
        rest = torch.tensor([row for row in range(20) if row != left_out])
        regression, _ = ridge.fit(points[rest], labels[rest], 3, 1.5, 0.1)
        assert torch.allclose(
            regression.scores(points[torch.tensor([left_out])]), scores[left_out], atol=1e-4
        )


def test_many_labels_are_dealt_to_blocks_that_each_hold_every_class(monkeypatch):
    monkeypatch.setattr(ridge, "BLOCK", 30)
    _, points, labels = sample(90)  # dealt in this order, each block would get one class
    regression, scores = ridge.fit(points, labels, 3, 1.5, 0.1)
    for got in (scores, regression.scores(points)):
        assert (got.argmax(1) == labels).float().mean() > 0.95
        assert got.amax(1).mean() == pytest.approx(2 / 3, abs=0.15)


def test_factors_find_the_true_ones_and_ignore_noise():
    good, noise = torch.randn(2, 4000, 3)
    labels = (2 * good).softmax(-1).multinomial(1)[:, 0]
    for_good, for_noise = ridge.factors([good, noise], labels, [5, 5])
    assert for_good == pytest.approx(2, abs=0.15) and for_noise < 0.15


def test_labels_that_are_alone_in_their_class_leave_the_usual_factor():
    assert ridge.factors([-torch.eye(3)], torch.arange(3), [5]) == pytest.approx([5])


def test_new_texts_get_the_points_that_remembered_ones_have():
    texts = ["my card is lost", "my card was stolen", "where is my money", "the money is late", ""]
    fitted = Wording.fit(texts, 600)
    remembered, fresh = fitted.points(texts), Wording(**fitted.state()).points(texts)
    assert torch.allclose(fresh.similarity(fresh), remembered.similarity(remembered), atol=1e-5)
    assert fresh.similarity(fresh).diag()[[0, 1]].tolist() == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize("texts", [["ab", "cd"], ["", ""], ["same", "same"], ["a b", "a c"]])
def test_texts_with_nothing_or_everything_in_common_get_probabilities(texts):
    assert held_out(texts, ["x", "y"]).sum(1).tolist() == pytest.approx([1, 1])
    assert Wording.fit(texts, 600).points(["a new text"]).dense_ND.isfinite().all()


def test_a_wrong_label_is_the_least_likely():
    texts = [f"{word} number {n}" for word in ("refund please", "it crashes") for n in range(10)]
    labels = ["billing"] * 10 + ["bug"] * 10
    labels[3] = "bug"
    given = held_out(texts, labels)[range(20), [int(label == "bug") for label in labels]]
    assert given.argmin() == 3 and given[3] < 0.5
