import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dal
from dal_text.tokeniser import tokenise


@pytest.mark.parametrize("text, words", [
    ("call <PHONE> today", "call < phone > today"),
    ("if a <b and c> d", "if a < b and c > d"),
    ("at <TIME>, see <link>", "at < time > , see < link >"),
    ("List<String> <bo@x.org> <a@x.org> <3", "list < string > < bo @ x . org > < a @ x . org > < 3"),
    ("I don’t<br /><br>think it's <B>GOOD</b>!!", "i do n't think it 's good ! !"),
    ('<!DOCTYPE html><a download href="x?a=1>2">go</a><font size=2 color=red>on<hr noshade/>', "go on"),
    ("<table><tr><td>a</td></tr></table><img src='x y.png'><p\nclass=x>b<o:p></o:p>", "a b"),
])  # fmt: skip
def test_only_real_tags_are_removed(text, words):
    assert tokenise(text) == words.split()


@pytest.mark.parametrize("text, words", [
    ("送餐很快，味道很好", "送 餐 很 快 ， 味 道 很 好"),
    ("iPhoneのバッテリー2個。", "iphone の バ ッ テ リ ー 2 個 。"),
    ("ไม่ดีเลยค่ะ", "ไม่ ดี เล ย ค่ะ"),
    ("ສະບາຍດີ", "ສະ ບາ ຍ ດີ"),
    ("ខ្មែរ", "ខ្មែ រ"),
    ("မြန်မာစာ", "မြန် မာ စာ"),
    ("배송이 빨라요 हिन्दी पाठ।", "배송이 빨라요 हिन्दी पाठ ।"),
])  # fmt: skip
def test_scripts_without_spaces_are_cut_into_characters_or_syllables(text, words):
    assert tokenise(text) == words.split()


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"aNt'’s .,>-é1дहि배😀\u0301\n", "n't", "<br />", "</i>"])).map("".join))
def test_other_texts_give_the_words_of_the_named_corpora(text):
    assert tokenise(text) == dal.tokenise(text)


@pytest.mark.parametrize("piece", ["a", "<", "<a ", ' b="', " b=c", " ", "n'", "่"])
def test_a_long_run_of_anything_loses_no_character(piece):
    """A pattern that backtracked would take hours here."""
    text = "<a " + piece * (300_000 // len(piece))
    assert "".join(tokenise(text)) == text.replace(" ", "")
