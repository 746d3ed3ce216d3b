"""Labelling with keys, from a pipe and in a pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from dal_label.store import folder
from dal_label.ui import keyboard, layout
from dal_label.ui.menu import KEYS, key_menu, matches
from dal_text.classifier import Classifier
from using import ABLE, LABEL, ROOT, log, output, refusal, tickets, typing, write_rows, write_tickets

MANY = [f"topic{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40)]
needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="no pseudo-terminals")


def test_keys_label_skip_undo_add_a_class_and_resume(capsys):
    write_tickets(tickets(60))
    original = Path("tickets.csv").read_bytes()
    first = typing("12s?nOther \n1uu32q", "--classes", "Bug", "bill")
    assert list(first.values()) == ["Bug", "bill", None, "bill"]
    second = typing("u1" + "21212" * 2 + "q")
    assert list(second.items())[:4] == [*list(first.items())[:3], (list(first)[3], "Bug")]
    assert len(second) == 14
    shown = capsys.readouterr().out
    assert "Label more? Yes: the last training changed" in shown
    assert "accura" not in shown
    assert Path("tickets.csv").read_bytes() == original
    assert Classifier.load("job").classes == ["Bug", "bill"]


def test_a_typed_class_keeps_its_spelling_until_it_is_renamed_and_is_found_in_any(capsys):
    write_tickets(tickets(10))
    assert list(typing("nUrgent\nnurgent\nnpii\nq").values()) == ["Urgent", "Urgent", "pii"]
    assert "'pii' renamed 'PII'" in output(capsys, "rename", "pii", "PII", "--out", "job").out
    assert list(typing("2q").values()) == ["Urgent", "Urgent", "PII", "PII"]
    assert matches("urg", ["not Urgent", "PII", "Urgent"]) == ["Urgent", "not Urgent"]


def test_undoing_a_correction_restores_the_label_and_does_not_ask_again(capsys):
    text, *_ = write_tickets(tickets(30))
    with folder.locked(Path("job")) as answers:
        answers.add({"text": text, "label": "x"}, {"text": text, "label": "y"})
    shown = output(capsys, *LABEL, "--classes", "x", "y", keys="usq").out
    assert f"undo of y, back to x: {text}" in shown
    assert list(log().answers.values()) == ["x", None]


def test_a_mistyped_class_leaves_the_menu_and_the_model_when_undone(capsys):
    write_tickets(tickets(30))
    shown = output(capsys, *LABEL, "--classes", "x", "y", keys="1212ntypo\nu1q").out
    assert "[3] typo" in shown
    assert "typo" not in shown.partition("undo\n")[2]
    assert Classifier.load("job").classes == ["x", "y"]


def test_duplicates_are_asked_once_and_control_characters_never_shown(capsys):
    write_tickets(dict.fromkeys(["a b", "a  b", " a b", "\x1b[2Jb \x9b\u202ec", "c a"], ""))
    assert len(typing("121212", "--classes", "x", "\x07y")) == 3
    shown = capsys.readouterr()
    assert shown.out.count("left in this batch") == 3
    assert "No text is left" in shown.out
    assert not re.search("[\x1b\x9b\x07\u202e\r]", shown.out + shown.err)


def test_a_typed_class_past_the_limit_is_refused(capsys):
    write_tickets(tickets(10))
    assert list(typing("nnew\nnc199\nq", "--classes", *(f"c{n}" for n in range(200))).values()) == ["c199"]
    assert "'new' would pass the limit of 200" in capsys.readouterr().out


def test_the_likeliest_come_first_and_keys_move_only_where_there_are_too_few():
    assert key_menu(dict(a="1", b="2", c="3"), list("cab")) == {"1": "a", "2": "b", "3": "c"}
    likeliest = [MANY[11], MANY[2]]
    keys = dict(zip(MANY, KEYS, strict=False))
    many = dict.fromkeys(MANY, "") | keys
    fixed = [("c", MANY[11]), ("3", MANY[2]), ("1", MANY[0])]
    assert list(key_menu(many, likeliest, keys_may_move=False).items())[:3] == fixed
    assert list(key_menu(keys, likeliest).items())[:3] == fixed
    assert key_menu(many, likeliest[:1]) == dict(zip("123456789", [MANY[11], *MANY[:8]], strict=True))


def test_a_text_is_shown_with_its_title_its_line_breaks_and_its_other_columns(capsys):
    others = [["", "", "", text, "", "bug"] for text in write_tickets(tickets(6))]
    row = ["T-7", "", "Sleep in bees", "We kept them\tawake.\r\n\r\nThey danced badly.", "in\n2010\x1b", ""]
    write_rows("tickets.csv", [["id", "owner", "title", "abstract", "year", "label"], row, *others])
    lines = output(capsys, *LABEL, keys="q").out.splitlines()
    expected = [
        "id: T-7 | year: in 2010\ufffd",
        "",
        "Sleep in bees",
        "",
        "We kept them awake.",
        "They danced badly.",
    ]
    assert lines[2:8] == expected


def test_the_terminal_reads_a_texts_html_as_the_page_does(capsys):
    write_tickets(tickets(4) | {"<p>R&amp;D</p><p>10<sup>3</sup> cells</p>": ""}, labelled=4)
    assert "\nR&D\n10³ cells\n" in output(capsys, *LABEL, keys="q").out


@pytest.mark.parametrize("text, lines", [
    ("the well-known parcel never came", ["the", "well-known", "parcel never", "came"]),
    ("荷物がまだ届いていません", ["荷物がまだ届", "いていません"]),
    ("see abcdefghijklmnop", ["see abcdefgh", "ijklmnop"]),
])  # fmt: skip
def test_a_terminal_wraps_at_spaces_and_counts_wide_characters_twice(monkeypatch, text, lines):
    monkeypatch.setattr(layout, "interactive", lambda: True)
    monkeypatch.setenv("COLUMNS", "12")
    assert layout.wrapped(text) == lines


@pytest.mark.parametrize("typed, offered", [
    ("", ["lost_card", "card_fee", "card", "fee"]),
    ("Card", ["card", "card_fee", "lost_card"]),
    ("fee ca", ["card_fee"]),
])  # fmt: skip
def test_completion_matches_words_anywhere(typed, offered):
    completer = keyboard.Classes(["lost_card", "card_fee", "card", "fee"])
    assert [one.text for one in completer.get_completions(Document(typed), CompleteEvent())] == offered


@contextmanager
def pseudo_terminal(*words):
    """Yields a function that types, then waits until the screen shows a pattern."""
    ours, theirs = os.openpty()
    command = [sys.executable, ROOT / "label.py", *words]
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def press(keys, until=r"\n> $"):
        os.write(ours, keys.encode())
        screen, deadline = b"", time.monotonic() + 120
        while not re.search(until.encode(), screen):
            assert time.monotonic() < deadline, screen
            ready = select.select([ours], [], [], 0.1)[0]
            assert ready or process.poll() is None, screen
            screen += os.read(ours, 4096) if ready else b""
        time.sleep(0.1)
        return screen.decode(errors="replace")

    try:
        yield press
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.slow
@needs_pty
def test_a_real_terminal_killed_in_the_middle_loses_no_answer(capsys):
    write_tickets(tickets(60))
    with pseudo_terminal(*LABEL, "--classes", "x", "y") as press:
        assert keyboard.TOO_EARLY in press("2")  # typed ahead, so it must not count
        assert keyboard.AT_ONCE in press("21")
        for answered, key in enumerate("1212121"):
            assert len(log().answers) == answered
            press("\x1b[2~", until="")  # the Insert key, which must not count as a 2
            press(key)
        assert "in use by another process" in refusal(capsys, *LABEL)
        assert "Training on 7 labels" in output(capsys, "predict", *LABEL[:3]).err
    assert "".join(log().answers.values()) == "xyxyxyx"


@pytest.mark.slow
@needs_pty
def test_a_real_terminal_ranks_and_completes_many_classes():
    truth = write_tickets(tickets(200, MANY), labelled=160, **ABLE)
    with pseudo_terminal(*LABEL) as press:
        screen = press("")
        text = re.search(r"batch ---\s+id: \d+\s+(.*?)\r", screen)[1]
        assert f"[1] {truth[text]}" in screen
        assert "[a]" not in screen
        press("1")
        press("n", until="class:")
        press("cbn", until="topicbn")
        press("\t", until="")
        press("\r")
        press("n", until="class:")
        assert "[1] topicab" in press("toppicab\r")
        press("1")
        press("\x03", until="stopped")
    assert list(log().answers.values()) == [truth[text], "topicbn", "topicab"]
