"""A language model's server that is busy, broken or dead, and where the text and the key may go."""

import threading
import time
from pathlib import Path

import pytest
from helpers import nmtkit
from machine import garbled
from scripted_llm import HANG_UP, Status, running_llm

from nmtkit import Translator
from nmtkit.errors import InputError
from nmtkit.translation.llm.client import _retry_after

KEY = "sk-very-secret"
LINES = [f"Sentence {first}{second} is here." for first in "abcde" for second in "fghijk"]


@pytest.fixture
def translate(llm):
    return lambda *more, stdin="Good day.\n": nmtkit(
        "translate", "--model", llm.url, "--langs", "en-de", *more, stdin=stdin
    )


@pytest.mark.parametrize(
    "failure",
    [
        Status(429),
        Status(500),
        Status(502),
        Status(503, '{"error": {"message": "Loading model"}}'),
        Status(200, "{"),
        HANG_UP,
    ],
)
def test_a_passing_failure_is_waited_out(llm, translate, failure):
    llm.answer_in_turn(failure, failure, failure, "Guten Tag.")
    assert translate().ok().out == "Guten Tag.\n"


def test_the_wait_that_a_server_asks_for_is_kept(llm, translate):
    times = []
    llm.script = lambda text: (
        times.append(time.monotonic()),
        "Tag." if times[1:] else Status(429, "", [("Retry-After", "0.3")]),
    )[1]
    translate().ok()
    assert times[1] - times[0] >= 0.3
    assert _retry_after("Fri, 31 Dec 2999 23:59:59 GMT") > 10**9 and _retry_after("soon") == 0


def test_a_request_times_out(llm, translate, monkeypatch):
    monkeypatch.setenv("NMTKIT_LLM_TIMEOUT", "0.2")
    release = threading.Event()
    llm.script = lambda text: release.wait(60) and HANG_UP
    translate("--model-name", "a").refused("timed out after 0.2 seconds", status=1)
    release.set()


@pytest.mark.parametrize(
    ("name", "content", "more"),
    [
        ("a.txt", "\n".join(LINES) + "\n", []),
        ("a.md", "\n\n".join(LINES), []),
        ("a.md", "\n\n".join(LINES), ["--update"]),
    ],
    ids=["text", "document", "update"],
)
def test_a_dead_server_stops_the_job_and_no_answer_is_asked_for_twice(llm, translate, name, content, more):
    Path(name).write_text(content)
    llm.script = lambda text: garbled(text) if len(llm.requests) <= 12 else HANG_UP
    arguments = name, "--out", "de/", "--workers", 1, *more
    translate(*arguments).refused(llm.url, "progress is saved", status=75)
    assert not Path("de", name).exists()
    llm.script = garbled
    llm.requests.clear()
    translate(*arguments).ok()
    assert Path("de", name).read_text() == garbled(content) and len(llm.requests) == len(LINES) - 12
    assert {path.name for path in Path("de").iterdir()} - {".nmtkit-state"} == {name}


@pytest.mark.parametrize(
    ("failure", "warning"),
    [
        (Status(500), "the server fails on it"),
        (Status(400, '{"error": {"message": "exceeds the context size"}}'), "does not fit"),
    ],
)
def test_a_sentence_that_the_server_cannot_take_does_not_stop_the_others(llm, translate, failure, warning):
    llm.script = lambda text: failure if "poison" in text else garbled(text)
    result = translate(stdin="Good day.\nPure poison.\n").ok()
    assert result.out == "Goodo dayo.\nPure poison.\n" and "line 2: " in result.err and warning in result.err


def test_a_prompt_that_is_too_long_is_sent_without_its_background(llm, translate):
    llm.answer_in_turn(Status(400, '{"message": "maximum context length is 64"}'), "Guten Tag.")
    assert translate("--context", "A shop").ok().out == "Guten Tag.\n"
    assert ["A shop" in prompt for prompt in llm.prompts] == [True, False]


@pytest.mark.parametrize(
    ("failure", "status", "cause"),
    [
        (Status(500, f"broken by {KEY}"), 1, "status 500: broken by [the key]"),
        (Status(401, f"wrong key {KEY[:9]}"), 2, "Check NMTKIT_LLM_API_KEY"),
        (Status(404, '{"error": "no such model"}'), 2, "status 404: no such model"),
        (Status(429, "", [("Retry-After", "86400")]), 1, "status 429"),
        (Status(200, '{"choices": []}'), 1, "OpenAI's protocol"),
    ],
)
def test_a_lasting_failure_is_named_without_the_key(llm, translate, monkeypatch, failure, status, cause):
    monkeypatch.setenv("NMTKIT_LLM_API_KEY", KEY)
    llm.answer_in_turn(failure)
    assert KEY[:9] not in translate().refused(cause, status=status).err
    assert llm.requests[0][1]["Authorization"] == f"Bearer {KEY}"


def test_the_key_comes_from_its_own_variable_alone_and_is_not_stored(llm, translate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    translate().ok()
    assert "Authorization" not in llm.requests[0][1]
    monkeypatch.setenv("NMTKIT_LLM_API_KEY", KEY)
    Path("a.txt").write_text("\n".join(LINES))
    llm.script = lambda text: garbled(text) if len(llm.requests) < 9 else Status(502, KEY)
    translate("a.txt", "--out", "b.txt").refused(status=75)
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    with_password = llm.url.replace("//", f"//user:{KEY}@")
    assert KEY not in nmtkit("translate", "--model", with_password).refused("NMTKIT_LLM_API_KEY").err


def test_text_goes_neither_to_a_proxy_nor_where_a_redirect_points(llm, translate, monkeypatch):
    with running_llm() as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        translate().ok()
        llm.answer_in_turn(Status(307, "", [("Location", f"{other.url}/chat/completions")]))
        translate().refused("redirects")
        assert not other.requests


def test_the_environment_can_name_only_a_model_on_this_machine(llm, monkeypatch):
    monkeypatch.setenv("NMTKIT_MODEL", llm.url)
    assert Translator.load(langs="en-de").translate(["Good day."]) == ["Goodo dayo."]
    monkeypatch.setenv("NMTKIT_MODEL", "https://llm.invalid/v1")
    with pytest.raises(InputError, match="another machine"):
        Translator.load(langs="en-de")
