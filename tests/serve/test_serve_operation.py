"""Running a server: its key, limits, log, queues, metrics and shutdown."""

import asyncio
import contextlib
import json
import re
import select
import signal
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from helpers import nmtkit, wait_until
from servers import form_with_file, reply_on, serving

from nmtkit import Translator
from nmtkit.serve import app
from nmtkit.serve import server as server_module
from nmtkit.serve.documents import KEPT_SECONDS, DocumentJob, DocumentStore
from nmtkit.serve.http.errors import HttpError, as_http_error
from nmtkit.serve.http.heartbeat import reply_with_heartbeat

KEY = "sésame"
AUTHORIZED = {"Authorization": f"DeepL-Auth-Key {KEY}".encode()}
DE_EN = {"source": "de", "target": "en", "api_key": KEY}
SENTENCE = "Der Hund sieht die Katze."
MAX_CHARACTERS = 200_000
BEAM = 16  # so that the tiny model takes many seconds for a long text
MAX_REQUESTS = 4
# These do no work. A download's address has a key of its own.
OPEN_PATHS = {"/", "/page/{name}", "/openapi.json", "/health", "/metrics", "/languages"}
OPEN_PATHS |= {"/frontend/settings", "/download_file/{name}", "/file_progress/{ticket}"}


@pytest.fixture(scope="module")
def server(trained):
    limits = ["--max-characters", MAX_CHARACTERS, "--max-file-mib", 1, "--max-requests", MAX_REQUESTS]
    with serving(trained, *limits, "--beam", BEAM, "--threads", 1, env={"NMTKIT_API_KEY": KEY}) as server:
        yield server


def long_text(pairs, lines):
    """The lines are distinct, since a document's repeated lines are translated once."""
    sentences = [pair[0] for pair in pairs[0]]
    return "\n".join(f"{index} {sentences[index % len(sentences)]}" for index in range(lines))


def queued(server, queue):
    return server.metric(f'nmtkit_queued{{queue="{queue}"}}')


def is_answered(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


def wait_until_at_rest(server):
    """It stops using the processor, long before it could have finished its work."""
    start = server.metric("process_cpu_seconds_total")

    def is_at_rest():
        before = server.metric("process_cpu_seconds_total")
        select.select([], [], [], 0.2)
        return server.metric("process_cpu_seconds_total") - before < 0.03

    wait_until(is_at_rest, seconds=60)
    assert server.metric("process_cpu_seconds_total") - start < 3


def test_the_key_guards_every_route_that_does_work(server):
    routes = [route for router in app.ROUTERS for route in router.routes]
    assert {route.path for route in routes} >= set(server.get("/openapi.json").json()["paths"])
    guarded = [route for route in routes if route.path not in OPEN_PATHS]
    assert len(guarded) > 20
    for route in guarded:
        (method,) = route.methods
        path = re.sub(r"\{\w+\}", "a", route.path)
        wrong = server.call(method, path, {"api_key": "wrong"}, {"Authorization": "DeepL-Auth-Key wrong"})
        assert wrong.status == 403, route
        absent = server.call(method, path)
        assert absent.status == (403 if path.startswith(("/v2", "/v3")) else 400), route
        assert b"API key" in absent.body
        assert b"API key" not in server.call(method, path, {"api_key": KEY}, AUTHORIZED).body


def test_a_port_in_use_and_an_empty_key_are_refused(server, trained):
    nmtkit("serve", "--model", trained, "--port", server.port).refused("Cannot listen", "--port")
    nmtkit("serve", "--model", trained, "--api-key", " ").refused("--api-key is empty")


def test_what_is_too_large_gets_413(server):
    too_long = "a" * (MAX_CHARACTERS + 1)
    assert "limit is 200,000" in server.post("/translate", DE_EN | {"q": too_long}).json(413)["error"]
    assert server.post("/v2/translate", {"text": [too_long], "target_lang": "en"}, AUTHORIZED).status == 413
    file = form_with_file("a.txt", "a" * (2**20 + 1), **DE_EN)
    assert "1 MiB" in server.post("/translate_file", *file).json(413)["error"]
    # A declared size is refused before the body is sent, and an undeclared one as soon as it is passed.
    for path in ("/translate", "/translate_file", "/v2/document", "/v3/glossaries"):
        assert server.post(path, None, AUTHORIZED | {"Content-Length": str(10**10)}).status == 413
    assert server.post("/v2/languages", iter([b"a" * 10_000] * 2), AUTHORIZED).status == 413


def test_long_requests_fill_their_own_queue_and_leave_it_with_their_clients(server, pairs):
    request = DE_EN | {"q": long_text(pairs, 1000)}
    left = server.metric('nmtkit_requests_total{route="/translate",status="499"}')
    with contextlib.ExitStack() as stack:
        waiting = [server.send("POST", "/translate", request) for _ in range(MAX_REQUESTS)]
        for connection in waiting:
            stack.callback(connection.close)
        wait_until(lambda: queued(server, "long") == MAX_REQUESTS)
        refused = server.post("/translate", request)
        assert refused.status == 429 and refused.headers["Retry-After"]
        assert server.post("/translate", DE_EN | {"q": SENTENCE}).status == 200
        assert not any(map(is_answered, waiting))
    wait_until(lambda: queued(server, "long") == 0)
    assert server.metric('nmtkit_requests_total{route="/translate",status="499"}') == left + MAX_REQUESTS
    wait_until_at_rest(server)


def test_a_sentence_passes_a_document_which_stops_when_its_client_leaves(server, pairs):
    file = form_with_file("a.txt", long_text(pairs, 4000), **DE_EN)
    with contextlib.closing(server.send("POST", "/translate_file", *file)) as upload:
        wait_until(lambda: queued(server, "documents") == 1)
        assert server.post("/translate", DE_EN | {"q": SENTENCE}).status == 200
        assert not is_answered(upload)
    wait_until(lambda: queued(server, "documents") == 0)
    assert server.metric("nmtkit_documents") == 0
    wait_until_at_rest(server)


def test_each_client_gets_its_own_answer(server, pairs, trained):
    lines = [pair[0] for pair in pairs[0][:16]]
    with ThreadPoolExecutor(MAX_REQUESTS) as pool:
        replies = pool.map(lambda line: server.post("/translate", DE_EN | {"q": line}).json(), lines)
    assert [reply["translatedText"] for reply in replies] == Translator.load(trained).translate(
        lines, beam=BEAM
    )


def test_no_text_reaches_the_log_or_the_metrics(server):
    secret = "Geheimnis"
    query = urllib.parse.urlencode(DE_EN | {"q": secret})
    before = server.log
    server.post(f"/translate?{query}").json()
    server.post("/translate", DE_EN | {"q": f"<b>{secret} {{name}} " * 3, "format": "html"}).json()
    server.post("/translate", f'{{"q": "{secret}', {"Content-Type": "application/json"}).json(400)
    server.post("/translate", secret, {"Content-Type": "multipart/form-data; boundary=a"}).json(400)
    server.post("/translate_file", *form_with_file(f"{secret}.json", f'{{"{secret}', **DE_EN)).json(400)
    server.get(f"/{secret}").json(404)
    terms = {"name": secret, "entries": f"{secret}\tone\n{secret.lower()}\ttwo"}
    pair = {"source_lang": "de", "target_lang": "en"}
    glossary = server.post("/v2/glossaries", pair | terms, AUTHORIZED).json(201)
    server.post(
        "/v2/translate", pair | {"text": secret, "glossary_id": glossary["glossary_id"]}, AUTHORIZED
    ).json()
    assert server.log == before
    assert secret not in server.get("/metrics").body.decode()


def test_a_failure_is_logged_without_its_message():
    with pytest.raises(ValueError) as caught:
        int("Geheimnis")
    with mock.patch.object(server_module.logger, "error") as log:
        refusal = as_http_error(caught.value)
    assert refusal.status == 500
    assert "ValueError at test_serve_operation.py" in log.call_args[0][0]
    assert "Geheimnis" not in log.call_args[0][0] + refusal.message


def test_health_metrics_and_openapi(server):
    assert server.get("/health").json() == {"status": "ok"}
    names = ["nmtkit_characters_total", 'nmtkit_request_seconds_count{route="/translate"}']
    before = list(map(server.metric, names))
    server.post("/translate", DE_EN | {"q": SENTENCE}).json()
    assert list(map(server.metric, names)) == [before[0] + len(SENTENCE), before[1] + 1]

    document = server.get("/openapi.json").json()
    references = re.findall(r'"\$ref": "([^"]*)"', json.dumps(document))
    assert set(references) <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}
    for path, field in (("/translate", "q"), ("/v2/translate", "text"), ("/v3/glossaries", "dictionaries")):
        body = document["paths"][path]["post"]["requestBody"]
        assert field in body["content"]["application/json"]["schema"]["required"]


def test_sigterm_finishes_what_was_accepted_and_glossaries_survive(trained, pairs):
    pair = {"source_lang": "de", "target_lang": "en"}
    text = long_text(pairs, 100)
    with serving(trained, "--data-dir", "data", "--beam", BEAM, "--threads", 1) as server:
        glossary = server.post("/v2/glossaries", pair | {"name": "a", "entries": "Hund\thound"}).json(201)
        handle = server.post("/v2/document", *form_with_file("a.txt", text, **pair)).json()
        path = f"/v2/document/{handle['document_id']}"
        assert server.post(f"{path}/result", handle).status == 503
        with contextlib.closing(server.send("POST", "/translate", DE_EN | {"q": text})) as connection:
            wait_until(lambda: queued(server, "long") == 1, pause=0.005)
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.get("/health").status == 503)
            assert server.post("/translate", DE_EN | {"q": SENTENCE}).status == 503
            assert server.post("/v2/translate", pair | {"text": [SENTENCE]}).status == 503
            assert len(reply_on(connection).json()["translatedText"].splitlines()) == 100
        wait_until(lambda: server.post(path, handle).json()["status"] == "done")
        assert len(server.post(f"{path}/result", handle).body.splitlines()) == 100
        assert server.process.wait(60) == 0

    Path("data/glossaries/damaged.json").write_text("{")
    with serving(trained, "--data-dir", "data") as server:
        assert "damaged.json is damaged" in server.log
        assert server.get("/v2/glossaries").json() == {"glossaries": [glossary]}
        request = pair | {"text": [SENTENCE], "glossary_id": glossary["glossary_id"]}
        assert "hound" in server.post("/v2/translate", request).json()["translations"][0]["text"]


def test_documents_make_room_once_collected_and_expire():
    now = 0
    store = DocumentStore(max_file_bytes=1, clock=lambda: now)
    first, second = (DocumentJob.of("a.txt", b"a" * 20, "de", "en", "en") for _ in range(2))
    store.add(first)
    with pytest.raises(HttpError, match="too many documents"):
        store.add(second)
    first.download()
    store.add(second)
    second.ended = now
    store.remove_expired()
    assert len(store) == 1
    now += KEPT_SECONDS + 1
    store.remove_expired()
    assert len(store) == 0


def test_a_slow_reply_starts_with_spaces():
    async def chunks():
        may_finish = asyncio.Event()

        async def work():
            await may_finish.wait()
            return app.Health(status="ok")

        body = (await reply_with_heartbeat(work(), seconds=0.001)).body_iterator
        first = [await anext(body), await anext(body)]
        may_finish.set()
        return "".join(first + [chunk async for chunk in body])

    reply = asyncio.run(chunks())
    assert reply.startswith("  ") and json.loads(reply) == {"status": "ok"}
