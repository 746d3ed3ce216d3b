"""How texts and classes are spelt, and which labels may not mean what they seem to."""

import ast
import json
import math
import re
import shlex
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch import Tensor

from dal import UserError, printable

# What programs and spreadsheets write where they have no value.
MISSING = re.compile(
    r"[#<(\[]?(n[/.]?a\.?|nan|nat|null|nil|undefined|blank|unlabell?ed)[>)\]]?|\\n|#[a-z/0]+[!?]|#nv|#n/d"
)
# What people write there, but also use as a class.
PLACEHOLDER = re.compile(r"none|unknown|unsup|missing|empty|tbd|to ?do|not labell?ed|no label|[-?._–—\"']+")
STRUCTURE = re.compile(r"""\[ ?(["'\[{]|[^,]*,).*\]|\{ ?(["']|[^,]*,).*\}""")
NO_CLASS = "may mean unlabelled"
SEVERAL_CLASSES = "may join several classes"
ONE_CLASS = "may be one class"
SYNONYMS = {
    word: words[0]
    for words in (
        "true 1 +1 yes y t ja oui sí wahr vrai verdadero".split(),
        "false 0 no n f nein non falsch faux falso".split(),
        "positive pos".split(),
        "negative neg".split(),
        "neutral neu".split(),
    )
    for word in words
}


def class_spelling(label: object) -> str:
    """A label as its owner wrote it, with single spaces. A blank gives ``, and the float 1.0 gives `1`."""
    if isinstance(label, Tensor):
        label = label.tolist()
    if label is None or type(label).__name__ in ("NAType", "NaTType"):  # pandas may be absent
        return ""
    if isinstance(label, float | np.floating):
        return "" if math.isnan(label) else str(label).removesuffix(".0")
    return tidy(str(label))


def class_name(label: object) -> str:
    """The form by which classes are matched: `Pos` and `pos ` give `pos`, and `1.0` gives `1`."""
    written = label if isinstance(label, str) else class_spelling(label)
    name = tidy(unicodedata.normalize("NFKC", written)).lower()
    number = re.fullmatch(r"(-?)(\d+)([.,]00?)?", name)
    return number[1] + (number[2][:-1].lstrip("0") + number[2][-1]) if number else name


class Spellings:
    """One spelling for each class: the first that is met."""

    def __init__(self, labels: Iterable[object] = ()) -> None:
        self.by_name: dict[str, str] = {}
        for label in labels:
            self.meet(label)

    def meet(self, label: object) -> str:
        return self.by_name.setdefault(class_name(label), class_spelling(label))

    def of(self, label: str) -> str:
        """The spelling of a label's class, or the label itself if that has not been met."""
        return self.by_name.get(class_name(label), label)

    def __contains__(self, label: object) -> bool:
        return class_name(label) in self.by_name

    def __iter__(self) -> Iterator[str]:
        return filter(None, self.by_name.values())


def tidy(text: str) -> str:
    """The form that identifies a text. Stored answers are keyed by it, so it must never change."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


def as_labels(given: object) -> list[object]:
    """One label or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def class_names(labels: object) -> set[str]:
    return set(map(class_name, as_labels(labels)))


def label_in(cell: str) -> str:
    """A cell's label. Labelling tools export one class as a list of one, and none as an empty list."""
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+0\d", cell.strip()):  # as numpy saves whole numbers
        return class_spelling(float(cell))
    items = as_list(cell.strip())
    if items is None or any(isinstance(item, list | dict) for item in items):
        return class_spelling(cell)
    labels = list(Spellings(items))
    return class_spelling(cell) if len(labels) > 1 else "".join(labels)


def class_in(cell: str) -> str:
    return class_name(label_in(cell))


def as_list(cell: str) -> list[object] | None:
    """The list that a cell spells: in JSON, as pandas saves a list, array or tuple, or as Postgres does."""
    if len(cell) >= 10_000:
        return None
    if re.fullmatch(r"\{[^{}:]*\}", cell):
        return [item.strip(" \"'") for item in cell[1:-1].split(",")]
    if not re.fullmatch(r"\[.*\]|\(.*,\)", cell, re.DOTALL):
        return None
    separated = re.sub(r"""(?<=[^\s,\[]["'])\s+(?=["'])""", ",", cell)  # Python would join ['a' 'b'] into ab
    for parse, source in ((json.loads, cell), (ast.literal_eval, separated)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                return list(parse(source))
    return None


def quoted(names: Iterable[str], most: int = 8) -> str:
    """Names for a message: short, and with no character that could steer a terminal."""
    shown = [repr(name[:60] + "…" * (len(name) > 60)) for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def shown(name: str) -> str:
    return name if name.isprintable() and len(name) <= 60 else quoted([name])


def check_single(label: str, where: str, classes: Collection[str]) -> None:
    """Refuse a list of several classes, or an object."""
    name = class_name(label)
    if name in classes or not name.endswith(("]", "}")) or not STRUCTURE.fullmatch(name[:200] + name[-1]):
        return
    fix = "name the key that holds it, as in --label-column label.name" if '":' in name else "keep one"
    raise UserError(f"{where} has the label {quoted([label])}, but dal takes one class for a text: {fix}")


def check_classes(path: Path, seen: Mapping[str, str], classes: Iterable[str] = ()) -> None:
    """Refuse labels that may stand for no class, for several, or for another.

    `seen` says where each label first stands, and `classes` are those that the user has vouched for.
    """
    vouched = class_names(classes)
    for label, where in seen.items():
        check_single(label, where, vouched)
    doubt, labels = first_doubt(seen, vouched)
    if not doubt:
        return
    where = next(seen[label] for label in labels if label in seen)
    where = where if str(path) in where else f"{path}, {where}"
    words = printable(" ".join(shlex.quote(label[:200]) for label in labels[:8]))
    fix = {
        NO_CLASS: f"give --blank {words}",
        SEVERAL_CLASSES: "keep one class for each text, or give those labels to --blank",
        ONE_CLASS: "spell them alike",
    }
    raise UserError(f"{where}: {quoted(labels)} {doubt}: if so {fix[doubt]}, and if not --classes {words}")


def first_doubt(labels: Iterable[str], vouched: set[str]) -> tuple[str, list[str]]:
    """What some of the labels may mean, and which they are. Those with a `vouched` name are classes."""
    spellings = Spellings(labels)
    known = {*spellings.by_name, *vouched}
    doubted = [name for name in spellings.by_name if name not in vouched]
    doubts = {
        NO_CLASS: [name for name in doubted if seems_blank(name, known)],
        SEVERAL_CLASSES: [name for name in doubted if is_compound(name, known)],
        ONE_CLASS: next((names for names in alike(known) if not vouched.issuperset(names)), []),
    }
    for doubt, names in doubts.items():
        if names:
            return doubt, list(map(spellings.of, names))
    return "", []


def seems_blank(name: str, known: Collection[str]) -> bool:
    name = class_name(name)
    is_sign = name == "-" and "+" in known
    return not is_sign and any([MISSING.fullmatch(name), PLACEHOLDER.fullmatch(name), is_code(name, known)])


def is_code(name: str, known: Collection[str]) -> bool:
    """Whether a number such as -1 marks the unlabelled rows. It does not on a scale of ±1 or of -2 to 2."""
    if not re.fullmatch(r"-(1|9+|100)", name):
        return False
    others = {other for other in class_names(known) if other != name and not MISSING.fullmatch(other)}
    if name != "-1":
        return "-8" not in others
    return "-2" not in others and others not in ({"1"}, {"+1"})


def parts_of(name: str, separator: str) -> list[str]:
    return [part.strip() for part in re.split(separator, name) if part.strip()]


def is_compound(name: str, known: Collection[str]) -> bool:
    """Whether a label such as `bug;billing` is made of other classes."""
    listed = parts_of(name, "[;|]")
    others = (parts_of(other, "[;|]") for other in known if other != name)
    if len(listed) > 1 and not all(map(set(listed).isdisjoint, others)):
        return True
    if "," in name and any(part in known for part in parts_of(name, ",")):
        return True
    for separator in (r"[,/+&#]| and | or ", " "):
        parts = parts_of(name, separator)
        if len(parts) > 1 and all(part in known for part in parts):
            return True
    return False


def alike(names: Iterable[str]) -> list[list[str]]:
    """Groups of classes that differ only by a stray mark, or in how they say yes or no."""
    groups = defaultdict(list)
    for name in sorted(names):
        bare = name.strip("\"'“”‘’").rstrip(".,;:!?").replace("\u2212", "-") or name
        bare = re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W_])", "", bare)
        if re.fullmatch(r"[+-]?\d{1,15}([.,]\d{1,15})?(e[+-]?\d{1,2})?", bare):
            bare = f"{float(bare.replace(',', '.')):.15g}"
        groups[SYNONYMS.get(bare, bare)].append(name)
    return [group for group in groups.values() if len(group) > 1]
