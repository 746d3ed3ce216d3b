import pytest
import torch

import dal
from dal_text.model import held_out
from dal_text.model.features import piece_vectors, pool_without_glove

TEXTS, TRUTH = map(list, zip(*dal.demo_examples()[:40], strict=True))


def lesson_of(pool, rows):
    labels = torch.tensor(["abc".index(TRUTH[row]) for row in rows])
    return dal.Lesson(0, rows, pool.task.texts[rows], labels, list("abc"), None)


def test_folds_share_out_each_class_and_keep_a_repeated_text_together():
    rows, labels = [*range(20), 3, 3, 99], [0] * 15 + [1] * 5 + [0, 0, 1]
    folds = held_out.folds(dal.Lesson(0, rows, None, torch.tensor(labels), ["a", "b"], None), set(range(20)))
    assert folds[:15].bincount().tolist() == [3] * 5 and sorted(folds[15:20].tolist()) == [0, 1, 2, 3, 4]
    assert folds[20:].tolist() == [folds[3], folds[3], -1]


def test_a_held_out_score_is_that_of_a_fit_without_its_fold():
    pool = pool_without_glove(TEXTS)
    lesson = lesson_of(pool, list(range(20)))
    judged = held_out.judged(lambda part: [dal.self_trained(pool, part)], pool.task, lesson)
    inside = held_out.folds(lesson, set(pool.task.pool)) == 2
    without = dal.self_trained(pool, lesson_of(pool, (~inside).nonzero().flatten().tolist()))
    assert torch.allclose(judged.held_out_MC[inside], without.logits(lesson.texts[inside])[0], atol=1e-5)
    assert torch.equal(judged.teacher.linears[0].weight_FC, dal.self_trained(pool, lesson).weight_FC)


def test_says_find_the_true_factors_and_ignore_noise():
    good, noise = torch.randn(2, 4000, 3)
    labels = (2 * good).softmax(-1).multinomial(1)[:, 0]
    found = held_out.says(torch.stack([good, noise], 1), labels, torch.ones(4000), torch.ones(2))
    assert found[0] == pytest.approx(2, abs=0.15) and found[1] < 0.15


def test_labels_that_do_not_count_leave_the_usual_say():
    assert held_out.says(-torch.eye(3)[:, None], torch.arange(3), torch.zeros(3), torch.tensor([5.0])) == 5


@pytest.mark.parametrize("texts", [["ab", "cd"], ["", ""], ["same", "same"], ["a b", "a c"]])
def test_texts_with_nothing_or_everything_in_common_get_probabilities(texts):
    probs = held_out.cross_validated(texts, torch.arange(2), ["x", "y"])
    assert probs.sum(1).tolist() == pytest.approx([1, 1])


def test_a_wrong_label_is_the_least_likely():
    texts = [f"{word} number {n}" for word in ("refund please", "it crashes") for n in range(10)]
    labels = torch.arange(20) // 10
    labels[3] = 1
    given = held_out.cross_validated(texts, labels, ["billing", "bug"])[range(20), labels]
    assert given.argmin() == 3 and given[3] < 0.5


def test_words_that_share_pieces_have_like_vectors():
    arrival, arrived, refund, _ = piece_vectors(["arrival", "arrived", "refund", "refunds"])
    assert arrival @ arrived > 0.9 and abs(arrival @ refund) < 0.3
