"""One yardstick for the model of your own texts: ten tasks, at four numbers of random labels.

    python experiments/yardstick.py docs/results/yardstick.csv dal peer

`peer` is logistic regression. Any other name stands for `dal.learn` as this clone has it: those of NAMINGS
give it the classes' names beforehand. Each finished run is added to the table, and is not run again. Change
a default on `--split validation`, which leaves out the tasks of UNTUNED. $DAL_DATA must hold the CSV files
that docs/own-texts.md names.
"""

import itertools
import random
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import keeping
import numpy as np
import pandas
from own_texts import read
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import dal
from dal_runs.data import load_corpus
from dal_runs.settings import configure
from dal_text.model.encoder import encoder_for

TASKS = "product place banking77 trec trec_fine subj sst2 imdb ag_news tweet_emotion".split()
UNTUNED = "ag_news", "tweet_emotion"
SIZES = 20, 100, 300, 1000
NAMINGS = "names", "numbers", "misleading"  # the true names, 0, 1, 2 and so on, or each the next class's
NAMED_SIZES = 0, 20, 100, 300
SPLITS = dict(pool=slice(3000), validation=slice(3000, 3500), test=slice(3500, 5000))
ENCODERS = dict(none=None, minilm="sentence-transformers/all-MiniLM-L6-v2")
REVIEWS = "adhd antipsychotics bannach_brown calcium_blockers kitchenham".split()


def with_keyword(texts: list[str], classes: int) -> dal.Examples:
    """Each text with one of some invented names at a random place. The name is its class."""
    rng = random.Random(0)
    names = [
        "".join(rng.choice("bdgklmprtvz") + rng.choice("aeiou") for _ in range(3)) for _ in range(classes)
    ]
    examples = []
    for words in map(str.split, texts):
        name = rng.choice(names)
        words.insert(rng.randint(0, len(words)), name)
        examples.append((" ".join(words), name))
    return examples


def examples_of(task: str) -> dal.Examples:
    if task in dal.CORPORA:
        corpus, texts = load_corpus(configure(dataset=task), raw=True)
        return list(zip(texts, corpus.labels, strict=True))
    if task == "trec_fine":  # 50 classes, from a fifth of the texts down to a thousandth
        files = [dal.fetch(file, "").read_text("latin-1") for file in dal.CORPORA["trec"]]
        return [(text, name) for name, text in re.findall(r"^(\S+) (.+)$", "".join(files), re.MULTILINE)]
    if task == "place":
        abstracts = [paper["abstract"] for review in REVIEWS for paper in read(f"screening_{review}")]
        return with_keyword(list(filter(None, dict.fromkeys(abstracts))), classes=2)
    if task == "product":
        return with_keyword([row["text"] for row in read("banking77_train")], classes=20)
    if task == "banking77":
        return [(row["text"], row["category"]) for row in read("banking77_train")]
    return [(row["text"], row["label"]) for row in read(task)]


@cache
def load(task: str, split: str) -> tuple[list[str], np.ndarray]:
    """The texts and the classes of one split. No text is in two."""
    examples = list(dict(examples_of(task)).items())
    random.Random(0).shuffle(examples)
    texts, labels = zip(*examples[SPLITS[split]], strict=True)
    return list(texts), np.array([label.lower() for label in labels])


Prediction = tuple[np.ndarray, np.ndarray]  # probabilities [N, C], and the classes


def ours(task: str, split: str, encoder: str | None, order: list[int], seed: int) -> Iterator[Prediction]:
    texts, truth = load(task, "pool")
    answers = ({row: str(truth[row]) for row in order[:size]} for size in SIZES)
    settings = dict(acq="random", rounds=len(SIZES) - 1, encoder=encoder, seed=seed)
    for model in dal.learn(texts, lambda rows: next(answers), next(answers), **settings):
        yield model.predict(load(task, split)[0]).numpy(), np.array(model.classes)


def named(
    naming: str, task: str, split: str, encoder: str | None, order: list[int], seed: int
) -> Iterator[Prediction]:
    texts, truth = load(task, "pool")
    classes = sorted(map(str, set(truth)))
    numbers = list(map(str, range(len(classes))))
    names = dict(names=classes, numbers=numbers, misleading=classes[1:] + classes[:1])[naming]
    name_of = dict(zip(classes, names, strict=True))
    answers = ({row: name_of[truth[row]] for row in order[:size]} for size in NAMED_SIZES)
    settings = dict(acq="random", rounds=len(NAMED_SIZES) - 1, encoder=encoder, seed=seed, classes=names)
    for model in dal.learn(texts, lambda rows: next(answers), next(answers), **settings):
        true_classes = [classes[names.index(name)] for name in model.classes]
        yield model.predict(load(task, split)[0]).numpy(), np.array(true_classes)


@cache
def peer_features(task: str, encoder: str | None) -> list[dict[str, Any]]:
    """For each kind of feature, a matrix for each split."""
    if encoder:
        kinds = [encoder_for(encoder, dal.settle_device(configure())).encode]
    else:
        vectorisers = [TfidfVectorizer(sublinear_tf=True, ngram_range=(1, n), min_df=2) for n in (1, 2)]
        kinds = [vectoriser.fit(load(task, "pool")[0]).transform for vectoriser in vectorisers]
    return [{split: kind(load(task, split)[0]) for split in SPLITS} for kind in kinds]


def peer(task: str, split: str, encoder: str | None, order: list[int], seed: int) -> Iterator[Prediction]:
    """In each cell it takes the features and the penalty that are best on the validation texts."""
    truth = load(task, "pool")[1]
    for rows in (order[:size] for size in SIZES):
        fits = []
        for features, c in itertools.product(peer_features(task, encoder), (3, 30, 300)):
            model = LogisticRegression(C=c, max_iter=300).fit(features["pool"][rows], truth[rows])
            accuracy = model.score(features["validation"], load(task, "validation")[1])
            fits.append((accuracy, model.predict_proba(features[split]), model.classes_))
        yield max(fits, key=lambda fit: fit[0])[1:]


def measure(task: str, split: str, encoder: str, model: str, seed: int) -> Iterator[keeping.Row]:
    order = random.Random(seed).sample(range(len(load(task, "pool")[0])), max(SIZES))
    learner: Any = partial(named, model) if model in NAMINGS else peer if model == "peer" else ours
    predictions = learner(task, split, ENCODERS[encoder], order, seed)
    sizes = NAMED_SIZES if model in NAMINGS else SIZES
    for size, (probs_NC, classes) in zip(sizes, predictions, strict=True):
        right_N = classes[probs_NC.argmax(1)] == load(task, split)[1]
        yield dict(labels=size, accuracy=right_N.mean(), confidence=float(probs_NC.max(1).mean()))


def summary(table: pandas.DataFrame) -> str:
    """Each cell's means over the seeds."""
    cells = table.pivot_table(["accuracy", "confidence"], ["split", "encoder", "task", "labels"], "model")
    return str(cells.round(3).to_string())


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("models", nargs="+")
    flags.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    flags.add_argument("--encoders", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags.add_argument("--split", choices=["test", "validation"], default="test")
    args = flags.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn's, at 20 labels
    tasks = [task for task in args.tasks if args.split == "test" or task not in UNTUNED]
    runs = itertools.product([args.split], args.encoders, tasks, args.models, args.seeds)
    keys = [dict(zip(["split", "encoder", "task", "model", "seed"], run, strict=True)) for run in runs]
    print(summary(keeping.filled(args.table, keys, measure)))


if __name__ == "__main__":
    sys.exit(dal.guarded("yardstick", main))
