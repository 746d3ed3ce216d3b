"""Whom the page's server answers, and what it makes of bad requests. These need no browser."""

from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dal_label.session import Session
from dal_label.store.answers import TERMINAL, text_id
from dal_label.store.settings import Options
from dal_label.ui.web import display, repeats, server
from helpers import quick
from using import LABEL, SMALL, log, refusal, tickets, write_rows, write_tickets

TRUTH = tickets(10)
ANSWER = dict(id=text_id(list(TRUTH)[5]), label="bug", seen={})


@pytest.fixture
def session():
    write_tickets(TRUTH, labelled=1)
    with Session.open(Path("job"), Path("tickets.csv"), Options(settings=SMALL)) as session:
        yield session


@pytest.fixture
def client(session):
    return server.application(session, "token").test_client()


def test_it_listens_on_the_loopback_address_with_a_new_token_each_time(session):
    tokens = set()
    for _ in range(2):
        listening, link = server.listen(session, {})
        with closing(listening):
            assert listening.socket.getsockname()[0] == "127.0.0.1"
            listening.task_dispatcher.shutdown()
        tokens.add(link.split("/")[3])
    assert [len(token) for token in tokens] == [32, 32]


@pytest.mark.parametrize("start, headers, status", [
    ("", {}, 403),
    ("/other", {}, 403),
    ("/tokén", {}, 403),
    ("/token", {"Host": "other.example"}, 400),
    ("/token", {"Host": "other.example", "Origin": "http://other.example"}, 400),
    ("/token", {"Origin": "http://other.example"}, 403),
    ("/token", {"Origin": "http://localhost:1"}, 403),
    ("/token", {"Origin": "null"}, 403),
])  # fmt: skip
def test_it_wants_the_token_and_its_own_host_and_origin(client, start, headers, status):
    for path in ("/", "/static/main.js", "/api/next/label"):
        assert client.get(start + path, headers=headers).status_code == status
    assert client.post(f"{start}/api/answer", json=ANSWER, headers=headers).status_code == status
    assert log().answers == {}


def test_its_own_page_may_answer_and_load_nothing_from_elsewhere(client):
    reply = client.post("/token/api/answer", json=ANSWER, headers={"Origin": "http://localhost"})
    assert reply.json["saved"]["label"] == "bug"
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'self';")


@pytest.mark.parametrize("change, cause", [
    (dict(id="t0"), "no text has the id"),
    (dict(id=text_id(list(TRUTH)[0])), "since it was shown"),
    (dict(label=" "), "the class is blank"),
    (dict(label=3), "`label` is missing or of the wrong type"),
])  # fmt: skip
def test_a_bad_answer_gets_its_cause_and_changes_nothing(client, change, cause):
    reply = client.post("/token/api/answer", json=ANSWER | change)
    assert reply.status_code in (400, 409)
    assert cause in reply.text
    assert log().answers == {}


def test_a_former_name_is_not_taken_for_the_class_that_had_it(client, session):
    session.answers.rename(["billing"], "not billing")
    assert "was renamed" in client.post("/token/api/answer", json=ANSWER | dict(label="billing")).text
    assert log().answers == {}


@pytest.mark.parametrize("path, body", [
    ("answer", "[" * 5000),
    ("answer", '{"id": "t", "label": "a", "seen": {"a": []}}'),
    ("undo", '{"id": 1' + "0" * 5000 + "}"),
    ("audit", '{"size": 1' + "0" * 30 + "}"),
    ("audit", '{"size": true}'),
    ("audit", '{"size": -1}'),
    ("rename", '{"old": [["billing"]], "new": "b", "merging": []}'),
    ("answers?count=1" + "0" * 30, None),
    ("search?count=0", None),
    ("doubts?count=many", None),
], ids=range(10))  # fmt: skip
def test_a_malformed_request_gets_400(client, path, body):
    method = "POST" if body else "GET"
    reply = client.open(f"/token/api/{path}", method=method, data=body, content_type="application/json")
    assert reply.status_code == 400


def test_no_request_gets_500(client):
    words = st.sampled_from([ANSWER["id"], "billing", "", "\ud800", "\0"]) | st.text(max_size=3)
    values = words | st.none() | st.integers() | st.lists(words, max_size=2) | st.dictionaries(words, words)
    sound = ANSWER | dict(size=1, old=["billing"], new="b", merging=[])

    @settings(quick, max_examples=200)
    @given(st.sampled_from(["answer", "undo", "audit", "rename"]), st.sampled_from(list(sound)), values)
    def ask(path, field, value):
        assert client.post(f"/token/api/{path}", json=sound | {field: value}).status_code in (200, 400, 409)

    ask()


def test_a_request_that_is_repeated_does_no_more_than_the_first(client, session):
    def post(path, body, request):
        return client.post(f"/token/api/{path}", json=body | dict(request=request))

    seen = dict(seen={TERMINAL: "bug"})
    changes = [
        ("answer", ANSWER),
        ("answer", ANSWER | seen),  # a second look, which an undo cannot tell from the first
        ("undo", ANSWER | seen),
        ("answer", ANSWER | dict(label="billing")),  # refused, as it has not seen the label
        ("undo", ANSWER | seen),
        ("rename", dict(old=["billing"], new="fees", merging=[])),
        ("rename", dict(old=["fees"], new="billing", merging=[])),
    ]
    replies = []
    for request, change in enumerate(changes):
        replies.append(post(*change, request).text)
        saved = session.results.saved_log()
        assert [post(*changes[earlier], earlier).text for earlier in range(request + 1)] == replies
        assert session.results.saved_log() == saved
    assert (log().answers, session.answers.classes()) == ({}, ["billing"])


def test_a_repeat_whose_reply_is_forgotten_is_refused(client, monkeypatch):
    monkeypatch.setattr(repeats, "KEPT", 1)
    client.post("/token/api/answer", json=ANSWER)
    client.post("/token/api/undo", json=ANSWER | dict(seen={TERMINAL: "bug"}))
    assert "dealt with before" in client.post("/token/api/answer", json=ANSWER).text
    assert log().answers == {}


def test_a_list_says_whether_it_has_more(client):
    replies = [client.get(f"/token/api/search?words=ticket&count={count}").json for count in (9, 10)]
    assert [(len(reply["entries"]), reply["more"]) for reply in replies] == [(9, True), (10, False)]


def test_the_report_names_no_command():
    rows = list(TRUTH.items())
    write_rows("tickets.csv", [("text", "label"), *rows, rows[0], ("one more ticket", "")])
    with Session.open(Path("job"), Path("tickets.csv"), Options(settings=SMALL)) as session:
        report = server.application(session, "token").test_client().get("/token/api/report").text
    assert "The download labels every row" in report
    assert "`" not in report


def test_an_excerpt_holds_the_word_that_was_searched_for():
    text = "a" * 500 + " Refund " + "b" * 500
    assert display.excerpt(text, "refund") == "…" + text[441:681] + "…"
    assert "don’t" in display.excerpt(text.replace("Refund", "don’t"), "don't")
    assert display.excerpt(text, "") == "a" * 240 + "…"


def test_the_page_and_a_sheet_exclude_each_other(capsys):
    write_tickets(TRUTH)
    assert "--web writes no sheet" in refusal(capsys, *LABEL, "--web", "--workbook")
