"""A person reads all that a text says, without the HTML that was left in it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dal_label.markup import readable
from helpers import quick


@pytest.mark.parametrize("text, shown", [
    ("<p>Aim.</p> <p>CO<sub>2</sub> in <i>E. coli</i></p>", "Aim.\nCO₂ in E. coli"),
    ("<jats:title>Aim <i>1</i></jats:title><jats:p>To see.</jats:p>", "Aim 1\nTo see."),
    ("<title>R&amp;D <b>now</b></title>Later", "R&D now\nLater"),
    ("Good.<br /><BR />Bad.<p>End", "Good.\nBad.\nEnd"),
    ("it\x92s", "it\N{RIGHT SINGLE QUOTATION MARK}s"),
    ("10<sup>3</sup> and 10<SUP>-6</SUP> of H<inf>2</inf>", "10³ and 10⁻⁶ of H₂"),
    ("e<sup>0.5</sup>, x<sub>max</sub>, 2<sup>2<sup>3</sup></sup>", "e^(0.5), x_(max), 2^(2³)"),
    ("<b>a <i>nested</i> 10<sup><i>4</i></sup></b>", "a nested 10⁴"),
    ("<i>open and <b>shut</b>, 10<sup>3", "<i>open and shut, 10<sup>3"),
    ("R&amp;D &lt;b&gt;x&lt;/b&gt; &#8805;5 &#x3b1; caf&eacute;", "R&D <b>x</b> ≥5 α café"),
    ("&amp;lt;", "&lt;"),
])  # fmt: skip
def test_formatting_is_read(text, shown):
    assert readable(text) == shown


@pytest.mark.parametrize("text", [
    "the <p> tag and <b> fail if p<0.05 or x>1",
    "if a<b and c>d, or x<y",
    "<br><p></p>",
    "<b></b>",
    "&nbsp;",
    "3</sup> <!-- a note --> <script>alert(1)</script> <del>not</del> <![CDATA[x]]> <?php",
    "example.org/?a=1&copy=2&notes; AT&T, bug &#1 &",
])  # fmt: skip
def test_all_else_stays_as_it_is(text):
    assert readable(text) == text


def test_no_word_is_lost_and_no_two_numbers_join():
    marks = "<sup> </sup> <sub> </sub> <p> <br/> <!-- --> <x < > & ; <script> <title> \" '".split()

    @quick
    @given(st.lists(st.sampled_from([*marks, " word ", " 1", "x"]), max_size=12))
    def check(pieces):
        text = "".join(pieces).replace("<sup> ", "<sup>").replace("<sub> ", "<sub>")
        shown = readable(text)
        assert shown.count("word") == text.count("word")
        assert len(re.findall("[1¹₁]", shown)) == text.count("1")
        assert "11" not in shown

    check()
