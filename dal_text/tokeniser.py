"""Words of a person's own texts. It splits as `dal.tokenise` does, but for brackets and spaceless scripts."""

import re
import unicodedata

import dal

ELEMENTS = (
    "a abbr acronym address area article aside audio b base bdi bdo big blockquote body br button canvas "
    "caption center cite code col colgroup data datalist dd del details dfn dialog div dl dt em embed "
    "fieldset figcaption figure font footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html "
    "i iframe img input ins kbd label legend li link main map mark menu meta meter nav nobr noscript o:p "
    "object ol optgroup option output p param picture pre progress q rp rt ruby s samp script section select "
    "small source span strike strong style sub summary sup svg table tbody td template textarea tfoot th "
    "thead time title tr track tt u ul var video wbr"
)
# These are also placeholders, as in "come at <TIME>", so alone they are tags only if the text closes them.
WORDLIKE = set(
    "address area article audio base button caption code data details figure form header input label link "
    "map mark menu object option output picture section source summary table template time title track "
    "video".split()
)
NAMES = set(ELEMENTS.split())
# No part of it passes a "<", so no character is scanned for two tags.
TAG = re.compile(r"""<(?P<end>/?)(?P<name>!doctype|[a-z][a-z0-9:]*+)(?P<rest>(?:="[^"<]*+"|[^<>])*+)>""")
FLAGS = "allowfullscreen|autoplay|checked|controls|disabled|hidden|noshade|nowrap|required|selected"
BARE_ATTRIBUTES = re.compile(rf"(?:\s++(?:[a-z][\w:-]*+=\S++|{FLAGS}))*+\s*+/?")
QUOTED_ATTRIBUTE = re.compile(r"""[a-z] ?= ?\\?["']""")

SPACELESS = (
    "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u2e80-\u2fdf\u3001-\u312f\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"  # Chinese and Japanese
    "\uff01-\uff0f\uff1a-\uff20\uff5b-\uff9f\U00020000-\U000323af"
)
MARKS = "".join(c for c in map(chr, range(0x0E00, 0x1800)) if unicodedata.category(c) in ("Mn", "Mc"))
LETTER = f"{dal.LETTER[:-1]}{SPACELESS}]"  # that class, less the spaceless scripts
# In a script without spaces a word is one character with all that cannot stand without it. That is about a
# syllable, which says more than a letter of an alphabet does, and needs no dictionary.
LEADING = "[\u0e40-\u0e44\u0ec0-\u0ec4]"  # Thai and Lao vowels that are written before their consonant
TRAILING = (
    "[\u1039\u17d2][\u1000-\u1021\u1780-\u17a2]"  # a stacked Burmese or Khmer consonant
    "|[\u1000-\u1021]\u1037?\u103a"  # the last consonant of a Burmese syllable
    f"|[{MARKS}\u0e30\u0e32\u0e33\u0eb0\u0eb2\u0eb3\u3099\u309a\uff9e\uff9f]"  # vowels, tones and voicing
)
WORD = re.compile(
    rf"{LETTER}+(?=n't)|n't|'(?:s|re|ve|ll|d|m)\b|{LETTER}+"  # GloVe has "do" "n't"
    rf"|{LEADING}?[{SPACELESS}](?:{TRAILING})*+|\S"
)


def tokenise(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    return WORD.findall(without_tags(text) if "<" in text else text)


def without_tags(text: str) -> str:
    """Remove HTML tags from lower-case text, but not `<phone>` or `a <b and c> d`."""
    closed = {tag["name"] for tag in TAG.finditer(text) if tag["end"]}
    return TAG.sub(lambda tag: " " if is_html(tag["name"], tag["rest"], closed) else tag[0], text)


def is_html(name: str, rest: str, closed: set[str]) -> bool:
    if name not in NAMES:
        return name == "!doctype"
    if not rest.strip():
        return name not in WORDLIKE or name in closed
    return bool(BARE_ATTRIBUTES.fullmatch(rest) or QUOTED_ATTRIBUTE.search(rest))
