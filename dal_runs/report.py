"""What the command prints: its introduction, each round as it is stored, and the summary over seeds."""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

import dal
from dal_runs import gains
from dal_runs.folders import Run, read_rows
from dal_runs.names import Method, baseline_of, method_name, named, title
from dal_runs.settings import RunSettings, configure, traits, unlike_preset
from dal_runs.tested import on_sample
from dal_text import tables


def say(text: str) -> None:
    """Print results on standard output, clear of any progress bar."""
    tqdm.write("\n".join(map(dal.printable, text.split("\n"))))
    sys.stdout.flush()


def first_lines(s: RunSettings) -> str:
    """Whose method this is, its protocol, and the machine."""
    preset = "This is `fast`, our own preset: for the thesis's method, add --preset thesis."
    if s.preset == "thesis":
        preset = "This is `thesis`, the method of Moura 2018."
    passes = {"softmax": 1, "ensemble": s.members}.get(s.posterior, s.passes)
    protocol = f"{s.init:,} labels at first, then {s.rounds} rounds of Q = {s.query}; T = {passes} passes"
    machine = f"device {s.device}, back end {s.backend} in {s.precision}; {dal.hardware(s.device)}"
    return "\n".join([preset, "One training on all labels" if s.all_labels else protocol, machine])


def corpus_line(corpus: dal.Corpus, s: RunSettings) -> str:
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in corpus.splits.items())
    classes = len(set(corpus.labels))
    line = f"{title(s)}: {classes} classes; {sizes} texts; accuracy is on the {s.split} set"
    if s.rounds > 0 and 0 < s.test_sample < len(corpus.splits[s.split]):
        line += f" (before the last round, on a fixed {s.test_sample:,} of it)"
    return line


def round_line(row: dal.Row, name: str) -> str:
    line = f"{name}  round {row['round']:3}  labels {row['labels']:5}  "
    line += "diverged" if row.get("diverged") else f"accuracy {row['accuracy']:.4f}"
    if "sample" in row:
        line += f" on all {row['tested']:,} texts, {row['sample']['accuracy']:.4f} on the sample"
    if "majority" in row:
        line += f" (majority {row['majority']:.4f})  macro-F1 {row['macro_f1']:.4f}"
    if "lstm_accuracy" in row:
        line += f"  LSTM alone {row['lstm_accuracy']:.4f}"
    if "found" in row:
        line += f"  found {row['found']} ({row['found_share']:.1%})"
    if row.get("changed") is not None:
        line += f"  changed {row['changed']:5.1%}"
    if row.get("settled"):
        line += " (settled)"
    if row.get("pseudo_labels"):
        line += f"  pseudo-labels {row['pseudo_labels']} ({row['pseudo_accuracy']:.1%} right)"
    elif "least_uncertainty" in row:
        line += f"  no pseudo-label (the least uncertain text had {row['least_uncertainty']:g} bits)"
    return f"{line}  {sum(row['seconds'].values()):.1f} s"


def introduction(runs: list[RunSettings], corpus: dal.Corpus) -> str:
    """The preset, the machine, how the settings depart from the preset, and the corpus."""
    s = min(runs, key=lambda s: (s.learner != "lstm", s.acq == "cover", not s.draws_passes))
    lines = [first_lines(s)]
    shared = {name: value for name, value in s.plain().items() if all(vars(r)[name] == value for r in runs)}
    usual = configure("train" if s.all_labels else "simulate", dataset=s.dataset, preset=s.preset)
    if changed := unlike_preset({name: shared[name] for name in shared.keys() - s.varied}, usual):
        lines.append(f"changed: {', '.join(changed)}")
    if varied := [dal.flag(name) for name in s.varied if name != "acq"]:
        lines.append(f"these vary from run to run: {', '.join(varied)}")
    lines.append(corpus_line(corpus, s))
    if s.label_noise:
        lines.append(f"the oracle errs with probability {s.label_noise:g}; accuracy is on the true labels")
    return "\n".join(lines)


def without_seed(s: RunSettings) -> RunSettings:
    """The settings that all runs of one method share."""
    return replace(s, seed=0)


def method_names(planned: list[RunSettings]) -> dict[RunSettings, str]:
    """Each method's name. Those that would share one, as any two lambdas do, are numbered."""
    names = {without_seed(s): method_name(s) for s in planned}
    uses = Counter(names.values())
    numbers: Counter[str] = Counter()
    for method, name in names.items():
        numbers[name] += 1
        if uses[name] > 1:
            names[method] = f"{name} #{numbers[name]}"
    return names


def baseline_among(planned: list[RunSettings], s: RunSettings, acq: str) -> RunSettings | None:
    """The baseline of `s` among the methods on its own learner."""

    def learner(s: RunSettings) -> object:  # a function's name tells none apart: every `partial` has the same
        return id(s.own["learner"]) if s.learner.startswith("own:") else s.learner

    peers = {named(other, traits(other)): other for other in planned if learner(other) == learner(s)}
    baseline = baseline_of(named(s, traits(s)), Method(acq), peers)
    return peers[baseline] if baseline else None


def summary(runs: list[Run]) -> str:
    """A table of the methods, with each one's gains over random and over cover on the same learner.

    "Over the curve" is the mean accuracy of the rounds that all runs of that start set and Q have, on the
    texts that every round is tested on.
    """
    last_rows: dict[RunSettings, list[dal.Row]] = defaultdict(list)
    curve_means: dict[RunSettings, dict[int, float]] = defaultdict(dict)
    for s, _, rows in runs:
        shared = min(len(other) for o, _, other in runs if (o.init, o.query) == (s.init, s.query))
        last_rows[without_seed(s)].append(rows[-1])
        curve_means[without_seed(s)][s.seed] = fmean(on_sample(row)["accuracy"] for row in rows[:shared])
    names = method_names([run.settings for run in runs])
    shown = [acq for acq in ("random", "cover") if any(s.acq == acq and not s.find for s in names)]

    def gain(s: RunSettings, acq: str) -> str:
        baseline = baseline_among(list(names), s, acq)
        if baseline is None or (acq == "cover" and not s.shortlists):
            return ""
        return gains.format_gain(gains.paired(curve_means[s], curve_means[baseline]))

    seeds = len({run.seed for run in runs})
    corner = f"{title(runs[0].settings)}, {seeds} seed(s)"
    table = [[corner, "labels", "tested", "accuracy", "over the curve", *(f"gain over {a}" for a in shown)]]
    for s, rows in last_rows.items():
        labels = f"{fmean(row['labels'] for row in rows):,.0f}"
        tested = f"{min(row['tested'] for row in rows):,}"
        accuracy = gains.format_mean([row["accuracy"] for row in rows])
        curve = gains.format_mean(list(curve_means[s].values()))
        cells = [gain(s, acq) for acq in shown]
        table.append([names[s], labels, tested, accuracy, curve, *cells])
    lines = tables.aligned(table)
    if "cover" in shown:
        lines.append("cover chooses like the others, but with no score: the gain over it is the score's own.")
    if len({s for s in names if s.acq == "random"}) > 1:
        lines.append("A method's gain is over the baseline that has its settings.")
    if any("sample" in row for rows in last_rows.values() for row in rows):
        lines.append("Means over the curve, and gains, are on the sample that every round is tested on.")
    if seeds > 1:
        lines.append("± is the standard deviation over seeds. Gains are paired by seed, with 95% intervals.")
    return "\n".join([*lines, f"Run folders are in {runs[0].settings.out}"])


def why_never_called(run: Run) -> str:
    """Why the run has not called the user's acquisition; empty if it has, or if there is none."""
    s = run.settings
    if "acq" not in s.own:
        return ""
    if s.find:
        return "--find chooses by itself, so leave it out"
    if len(run.rows) < 2:
        return "the run ended with its start set, so raise --rounds or lower --init"
    if s.shortlists and run.rows[-2]["labels"] < s.warm_up:
        return f"under {s.warm_up} labels the warm-up chooses, so raise --rounds or give --warm-up 0"
    return ""


def note_never_called(runs: list[Run]) -> None:
    for name, why in dict.fromkeys((Path(run.settings.acq).name, why_never_called(run)) for run in runs):
        if why:
            dal.note(f"{name} was never called: {why}.")


def note_no_pseudo_label(runs: list[Run]) -> None:
    given = Counter[str]()
    for run in runs:
        if run.settings.loop == "ceal" and len(run.rows) > 1:
            given[run.name] += sum(row["pseudo_labels"] for row in run.rows)
    for name in [name for name in given if not given[name]]:
        dal.note(f"{name} gave no pseudo-label, and so only retrained: no text was under --ceal-delta.")


class RoundPrinter:
    """Prints each round once, from the run folders, whichever process has made it."""

    def __init__(self, names: dict[Path, str], lengths: dict[Path, int], bar: tqdm) -> None:
        self.names = names
        self.lengths = lengths  # the rows of each run once it is finished
        self.bar = bar
        self.shown = dict.fromkeys(names, 0)

    def show(self, mark: str = "") -> None:
        for folder, shown in self.shown.items():
            if shown == self.lengths[folder]:
                continue
            for row in read_rows(folder)[shown : self.lengths[folder]]:
                say(round_line(row, self.names[folder]) + mark)
                self.shown[folder] += 1
                self.bar.update()
