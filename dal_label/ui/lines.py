"""A session's data as lines of text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dal_label.familiarity import SURE, Familiarity
from dal_label.markup import readable
from dal_label.report import Report, Sample, Scores, Sizes, share
from dal_label.status import Screening, Status
from dal_label.stopping import LEVEL, RECALL
from dal_label.store.folder import MERGES
from dal_label.training import Settling
from dal_label.work.sheets import Sheet
from dal_text import stability
from dal_text.files.spelling import counted
from dal_text.messages import shortened
from dal_text.tables import aligned

CONFUSIONS = 10  # that are listed
HOW_GOOD = "How good is the model?"
EXAMPLES = 5  # of unfamiliar texts


class Grid(NamedTuple):
    """A table among the lines, which each front end lays out in its own way."""

    rows: list[list[str]]
    right: tuple[int, ...]  # the columns of numbers
    has_header: bool = True


class Section(NamedTuple):
    question: str
    answer: str
    details: list[str | Grid]


def flat(blocks: Iterable[str | Grid]) -> Iterator[str]:
    for block in blocks:
        yield from aligned(block.rows, block.right) if isinstance(block, Grid) else [block]


def one_line(text: str, limit: int) -> str:
    return shortened(" ".join(readable(text).split()), limit)


def of_finds(screening: Screening) -> str:
    found = f"Found {sum(screening.hits):,} of {screening.wanted!r} in {counted(len(screening.hits), 'text')}"
    aside = f", {screening.aside:,} undecided" if screening.aside else ""
    return f"{found}; {screening.unread:,} unread{aside}."


def basis(names: int, labels: int) -> str:
    """What a model rests on while fewer than two classes have labels."""
    known = f"and {counted(labels, 'label')} of one class" if labels else "and no answer yet"
    return f"The model has only the {names} classes' names to go by, {known}, so its guesses are rough."


def advice(status: Status) -> str:
    return f"Label more? {'Yes' if status.label_more else 'No'}: {reason(status)}."


def reason(status: Status) -> str:
    """Why to label more, or not."""
    if status.screening:
        return of_stopping(status.screening)
    if not status.left:
        return f"no new text is left to ask about{still_open(status)}"
    if not status.trainable:
        return "a model needs labels of two classes"
    if status.names:
        return "fewer than two classes have labels"
    if status.settling:
        return of_settling(status.settling)
    return "it takes another batch to see how much the predictions still change"


def still_open(status: Status) -> str:
    counts = {"in the audit": status.audit_left, "skipped": status.skipped}
    counts["in disagreement"] = status.disputes
    parts = [f"{count:,} {where}" for where, count in counts.items() if count]
    return f" (still without a label: {', '.join(parts)})" if parts else ""


def at_the_end(status: Status) -> str:
    if not status.screening:
        return f"No text is left to ask about{still_open(status)}."
    return advice(status) + (" Run this again to decide them." if status.screening.aside else "")


def of_stopping(screening: Screening) -> str:
    claim = f"at least {RECALL}% of the wanted texts are found"
    if not any(screening.hits):
        claim = "none of the texts is wanted"
    claim += f", at {1 - LEVEL:.0%} confidence"
    if screening.may_stop:
        return claim if screening.unread else "every text has been read"
    needs = []
    if screening.stopping.more:
        needs.append(f"{counted(screening.stopping.more, 'more text')} without a find")
    if screening.aside:
        needs.append(f"a decision on the {counted(screening.aside, 'undecided text')}")
    return f"it takes {' and '.join(needs)} to say that {claim}"


def of_test(screening: Screening) -> str:
    """With as many digits as it takes to see on which side of the level p lies."""
    p, digits = screening.stopping.p, 3
    while (round(p, digits) < LEVEL) != (p < LEVEL):
        digits += 1
    figure = "p < 0.001" if p < 0.001 else f"p = {p:.{digits}f}"
    proviso = ", if no undecided text is wanted" if screening.aside else ""
    return f"By Callaghan and Müller-Hansen's test, {figure}{proviso}. A stop takes p < {LEVEL}."


def of_settling(settling: Settling) -> str:
    changed = f"the last training changed {settling.changed:.1%} of the predictions"
    if settling.settled:
        return f"the model has settled, and {changed}"
    rule = f"The model has settled once {stability.STEADY_ROUNDS} trainings in a row change little"
    return f"{changed}. {rule}: {settling.steady} so far"


def fill_in(sheet: Sheet, status: Status) -> str:
    classes = list(status.labels)
    if not classes:
        names = "any names you like"
    elif status.screening and classes == [status.screening.wanted]:
        names = f"{classes[0]}, or any other name"
    elif sheet.path.suffix == ".xlsx":
        names = "in its drop-down"
    else:
        names = ", ".join(classes)
    content = f"{counted(sheet.texts, 'text')}; {names}"
    return f"Fill in the labels of {sheet.path} ({content}), save it, and run this again."


def of_comparison(familiarity: Familiarity, new: float, unlearnt: float | None) -> Iterator[str]:
    line = f"Unsure predictions (a probability under {SURE}): {new:.0%} of this file's new texts"
    if unlearnt is not None:
        line += f", and {unlearnt:.0%} of those that the model was not taught in the labelled file"
    yield f"{line}."
    if not familiarity.is_clearly_less:
        return
    shares = f"{familiarity.share:.0%} of its new texts are unlike any there, against {familiarity.usual:.0%}"
    yield f"This file is less familiar than the one that was labelled: {shares} of that file's own."
    yield "It may hold a new class, and the predictions may be less accurate. The least familiar texts:"
    for text in familiarity.unfamiliar[:EXAMPLES]:
        yield f"  {one_line(text, 120)}"
    yield "To learn from them, add these rows to the labelled file, and run the labelling command again."


def origin(sample: Sample) -> str:
    if sample.file:
        line = f"{counted(len(sample.truth), 'labelled text')} of {sample.file}"
        caveat = f", leaving out {sample.left_out:,} that the model has learnt from"
    else:
        line = f"{counted(len(sample.truth), 'text')} of the audit sample"
        caveat = f". It lacks {counted(sample.left_out, 'label')}: if they are hard, this flatters dal"
    return line + caveat if sample.left_out else line


def of_early(sample: Sample) -> list[str | Grid]:
    left_out = f"Left out: {counted(sample.early, 'label')} of the audit that came out of its random order"
    return [f"{left_out}. They count once the texts before them are answered."] if sample.early else []


def percent(right: int, count: int) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(*share(right, count)) if count else "-"


def of_scores(scores: Scores, tested_on: str) -> Section:
    labelled, predicted, right, confusions = scores
    accuracy, low, high = share(right.total(), labelled.total())
    answer = f"It is right on {accuracy:.0%}: {right.total():,} of {labelled.total():,}."
    answer += f" On all such texts it is likely to be right on {low:.0%} to {high:.0%} (95% interval)."
    names = sorted(labelled | predicted, key=lambda name: (-labelled[name], name))
    baseline = f"Always answering {names[0]!r} would be right on {labelled[names[0]] / labelled.total():.0%}."
    rows = [["class", "tested", "right when predicted (precision)", "found (recall)"]]
    for name in names:
        precision, recall = percent(right[name], predicted[name]), percent(right[name], labelled[name])
        rows.append([name, f"{labelled[name]:,}", precision, recall])
    details: list[str | Grid] = [f"Tested on {tested_on}.", baseline, Grid(rows, right=(1, 2, 3))]
    if mistakes := [[*pair, f"{texts:,}"] for pair, texts in confusions.most_common(CONFUSIONS)]:
        details.append("The commonest mistakes:")
        details.append(Grid([["label", "predicted as", "texts"], *mistakes], right=(2,)))
    return Section(HOW_GOOD, answer, details)


def of_sizes(sizes: Sizes, on_page: bool) -> Iterator[str | Grid]:
    texts = counted(sum(one.estimate for one in sizes.classes), "distinct text")
    if sizes.audited:
        yield f"The classes of your file's {texts}, with the predictions checked by the audit:"
    elif any(one.predicted for one in sizes.classes):
        yield f"The classes of your file's {texts}. The predictions may be far off: an audit checks them."
    else:
        yield f"The classes of your file's {texts}:"
    rows = [["class", "labelled", "predicted", "in all", "95% interval" if sizes.audited else ""]]
    for name, labelled, predicted, estimate, interval in sizes.classes:
        ends = f"{interval[0]:,} to {interval[1]:,}" if interval else ""
        rows.append([name, f"{labelled:,}", f"{predicted:,}", f"{estimate:,}", ends])
    yield Grid(rows, right=(1, 2, 3, 4))
    if sizes.copies:
        copies = counted(sizes.copies, "row")
        export = "The download" if on_page else "`predict --answers`"
        yield f"Not counted: {copies} with the text of another. {export} labels every row."
    if sizes.audited and sizes.added:
        gained = f"The file has gained {counted(sizes.added, 'text')} since the audit was drawn"
        yield f"{gained}: the intervals hold only if those are like the others."


def of_flow(screening: Screening) -> Iterator[str | Grid]:
    """The boxes of PRISMA 2020. Those that are not indented add up to the records identified."""
    counts = {}
    if read := screening.read:
        counts["Records identified"] = sum(read.records.values())
        names = [Path(file).name for file in read.records]
        for name, (file, records) in zip(names, read.records.items(), strict=True):
            counts[f"  from {name if names.count(name) == 1 else file}"] = records
        counts["Duplicate records removed"] = read.duplicates
        counts["Records removed for other reasons (no text)"] = read.textless
    if screening.may_stop:
        counts["Records marked as ineligible by automation tools (unread)"] = screening.unread
    else:
        counts["Not in the diagram yet: unread"] = screening.unread
        counts["Not in the diagram yet: undecided"] = screening.aside
    counts["Records screened"] = len(screening.hits)
    counts["  Records excluded"] = screening.hits.count(False)
    counts["  Reports sought for retrieval"] = screening.hits.count(True)
    yield "For a PRISMA 2020 diagram:"
    yield Grid([[name, f"{count:,}"] for name, count in counts.items()], right=(1,), has_header=False)
    if not read:
        yield "For the records and duplicates, run the labelling command once more."
    elif read.duplicates:
        yield f"The duplicates are listed in {MERGES}, in the folder."
    if screening.meanings:
        yield screening.meanings


def sections(report: Report, status: Status, on_page: bool = False) -> list[Section]:
    """How good the model is, how many texts there are of each kind, and whether to go on."""
    found, screening = [], status.screening
    if report.scores:
        scores = of_scores(report.scores, origin(report.sample))
        rough = [basis(status.names, status.taught)] if status.names else []
        found.append(scores._replace(details=[*rough, *of_early(report.sample), *scores.details]))
    elif not screening:
        commands = "run `audit`, or give `report` another labelled file"
        to_test = "label a sample under Audit" if on_page else commands
        fix = to_test if status.trainable else "it needs labels of two classes"
        found.append(Section(HOW_GOOD, f"Its accuracy is unknown: {fix}.", of_early(report.sample)))
    answer = f"{status.labelled:,} of {counted(status.texts, 'text')} have your label."
    details = list(of_sizes(report.sizes, on_page)) if report.sizes else []
    if screening:
        answer, details = of_finds(screening), list(of_flow(screening))
    elif report.sizes:
        largest = ", ".join(f"{one.estimate:,} {one.name!r}" for one in report.sizes.classes[:3])
        details.insert(0, f"{answer} The model has learnt from {counted(status.taught, 'label')}.")
        answer = f"About {largest}{', and fewer of the others' if report.sizes.classes[3:] else ''}."
    found.append(Section("How many?", answer, details))
    test = [of_test(screening)] if screening else []
    return [*found, Section("Label more?", advice(status).removeprefix("Label more? "), [*test])]


def of_report(report: Report, status: Status) -> Iterator[str | Grid]:
    for question, answer, details in sections(report, status):
        yield from [f"{question} {answer}", *details, ""]
    if report.doubts:
        yield "Labels worth a second look, with their probability under a model that did not see them:"
    for probability, _, text, label, rival, places in report.doubts:
        place = ", ".join(places)
        yield f"  {probability:.3f}  {label} (in {place}), perhaps {rival}: {one_line(text, 120)}"
