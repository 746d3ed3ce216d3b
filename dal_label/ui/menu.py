"""How the terminal and the page offer classes: which key gives which, and what typing finds."""

from dal_label.store.job import KEYS
from dal_text.messages import nearest

DIGITS = KEYS[:9]


def ranked(classes: list[str], likeliest: list[str]) -> list[str]:
    """A long menu has the likeliest first. In a short one, every class keeps its place."""
    return classes if len(classes) <= len(DIGITS) else list(dict.fromkeys(likeliest + classes))


def key_menu(keys: dict[str, str], likeliest: list[str], keys_may_move: bool = True) -> dict[str, str]:
    """Each class keeps its key while there are keys for all. Past that, digits go to the likeliest."""
    order = ranked(list(keys), likeliest)
    if len(keys) > len(KEYS) and likeliest and keys_may_move:
        return dict(zip(DIGITS, order, strict=False))
    return {keys[name]: name for name in order if keys[name]}


def matches(typed: str, classes: list[str]) -> list[str]:
    """The classes that hold every word typed so far. Those that start so come first, then the given order."""
    typed = typed.lower()
    found = [name for name in classes if all(word in name.lower() for word in typed.split())]
    return sorted(found, key=lambda name: (name.lower() != typed, not name.lower().startswith(typed)))


def perhaps_meant(name: str, classes: list[str]) -> list[str]:
    """What to offer before `name` becomes a new class. Among many, an unknown name is more often a slip."""
    found = matches(name, classes)
    if not found and len(classes) > len(DIGITS):
        return nearest(name, classes, 5)
    return found
