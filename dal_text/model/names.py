"""The classes' names as the first labels: each name is one more text of its class."""

import torch

import dal
from dal_text.model.held_out import Parts, subset

FAITH = 4  # labels that agree with the names, which are imagined before the first
TRUSTED = 1 / 3  # of the way from chance to being always right


def with_names(task: dal.Task, names: dict[str, int], lesson: dal.Lesson) -> dal.Lesson:
    rows = [*lesson.rows, *names.values()]
    labels_N = torch.cat([lesson.labels_N, torch.tensor(list(map(lesson.classes.index, names)))])
    return lesson._replace(rows=rows, texts=task.texts[rows], labels_N=labels_N)


def helpful(fit: Parts, task: dal.Task, names: dict[str, int], lesson: dal.Lesson) -> bool:
    """Whether the names alone foresee the labels. Those that mislead, or mean nothing, do not.

    Their logit for the given class is set against their highest, both counted from the mean, which is chance.
    """
    named_C = torch.tensor([name in names for name in lesson.classes])
    labelled = subset(lesson, named_C[lesson.labels_N].nonzero()[:, 0])
    if not labelled.rows or len(lesson.labels_N.unique()) < 2:  # no model could do without them
        return True
    alone = with_names(task, names, subset(lesson, torch.arange(0)))
    logits_NC = dal.Teacher(fit(alone)).logits(labelled.texts)[0]
    logits_NC -= logits_NC[:, named_C].mean(1, keepdim=True)
    given_N = logits_NC.gather(1, labelled.labels_N[:, None])[:, 0]
    best_N = logits_NC[:, named_C].amax(1)
    imagined = FAITH * best_N.mean()
    return bool(given_N.sum() + imagined > TRUSTED * (best_N.sum() + imagined))
