"""The `fast` preset without its LSTM: the linear path alone, as a learner.

python dal.py --dataset subj --learner experiments/no_lstm.py:linear_path
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

import dal


def linear_path(texts: list[str], labels: list[str], context: dal.Context) -> Callable[[list[str]], Tensor]:
    s = context.settings
    pool = dal.parse([(text, "") for text in context.pool], s.max_words)
    pool = pool._replace(splits={"pool": list(range(len(context.pool)))})
    table_VD, lexicon = dal.word_vectors(pool, dal.load_glove(s), s)
    rows = {word: row for row, word in enumerate(pool.vocabulary)}

    def encode(texts: list[str]) -> dal.Texts:
        """A word that the pool lacks has no TF-IDF weight."""
        ids = [[rows[word] for word in dal.tokenise(text)[: s.max_words] if word in rows] for text in texts]
        words = torch.tensor([word for text in ids for word in text] + [0])
        return dal.Texts.of(words, torch.tensor(list(map(len, ids))))

    labels_N = torch.tensor([context.classes.index(label) for label in labels])
    lesson = dal.Lesson(0, [], encode(texts), labels_N, context.classes, None)
    linear = dal.fit_linear(lesson, pool.texts()[:500], table_VD, lexicon.idf_V)
    return lambda new: linear.logits(encode(new)).softmax(-1)
