"""A text as a person reads it, without the HTML that publishers and web forms leave behind.

The result is plain text, and says all that the original does. What is not clearly formatting stays as it is.
"""

import re
from html.entities import html5
from html.parser import HTMLParser

from dal_text.messages import WINDOWS_PUNCTUATION

BREAKS = ("p", "br", "h1", "h2", "h3", "h4", "h5", "h6", "sec", "title")
STYLES = ("i", "b", "u", "em", "strong", "italic", "bold", "sc", "scp", "sup", "sub", "inf")
TAG = rf"/?(?:jats:)?(?:{'|'.join(BREAKS + STYLES)}) ?/?>"
WORD = rf"(?<= <)(?:{'|'.join(BREAKS)})> (?-i:[a-z])"  # as in "the <p> tag"
DEEPEST = 20  # styles within each other
DIGITS = "0123456789+-\N{MINUS SIGN}"
RAISED = "^", str.maketrans(DIGITS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
LOWERED = "_", str.maketrans(DIGITS, "₀₁₂₃₄₅₆₇₈₉₊₋₋")
SCRIPTS = dict(sup=RAISED, sub=LOWERED, inf=LOWERED)
BREAK = "\N{PARAGRAPH SEPARATOR}"


def styled(style: str, content: str) -> str:
    """A superscript or subscript stays one, so that no number changes."""
    if style not in SCRIPTS:
        return content
    sign, small = SCRIPTS[style]
    return content.translate(small) if set(content) <= set(DIGITS) else f"{sign}({content})"


class Formatting(HTMLParser):
    """A style's tags go only as a pair around some text."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.open: list[tuple[str, int]] = []  # each style's tag, with its place among the pieces

    def handle_data(self, data: str) -> None:
        self.pieces.append(data)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag.removeprefix("jats:") in STYLES and len(self.open) < DEEPEST:
            self.open.append((tag, len(self.pieces)))
        self.handle_startendtag(tag, attrs)

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self.pieces.append(BREAK if tag.removeprefix("jats:") in BREAKS else self.get_starttag_text() or "")

    def handle_endtag(self, tag: str) -> None:
        name = tag.removeprefix("jats:")
        if self.open and self.open[-1][0] == tag:
            _, start = self.open.pop()
            if content := "".join(self.pieces[start + 1 :]):
                self.pieces[start:] = [styled(name, content)]
                return
        self.pieces.append(BREAK if name in BREAKS else f"</{tag}>")


def protected(text: str) -> str:
    """Escape each < and & that starts no formatting. HTML would swallow `x<y`, and read `&copy=1` as ©=1."""

    def entity(found: re.Match[str]) -> str:
        name = found[1] or ""
        return found[0] if name in html5 or name.startswith("#") else f"&amp;{name}"

    text = re.sub(r"&(\w+;|#\d{2,7};|#[xX][0-9a-fA-F]{2,6};)?", entity, text)
    text = re.sub(rf"<(?!{TAG})|<(?={WORD})", "&lt;", text, flags=re.IGNORECASE)
    return re.sub("<title", "<jats:title", text, flags=re.IGNORECASE)  # HTML's own could hold no tags


def readable(text: str) -> str:
    text = text.translate(WINDOWS_PUNCTUATION)
    if "<" not in text and "&" not in text:
        return text.strip()
    parser = Formatting()
    parser.feed(protected(text))
    parser.close()
    paragraphs = map(str.strip, "".join(parser.pieces).split(BREAK))
    return "\n".join(filter(None, paragraphs)) or text.strip()


def plain_marks(text: str) -> str:
    """With the apostrophes, quotes and dashes of a keyboard. Every character keeps its place."""
    return re.sub("[‐‑‒–—−]", "-", re.sub("[“”„]", '"', re.sub("[‘’ʼ´`′]", "'", text)))
