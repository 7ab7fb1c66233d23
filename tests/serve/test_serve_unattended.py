"""A server that nobody watches: it tells of doubtful text, and no client can hold it up."""

import contextlib
import http.server
import json
import resource
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import case
from playwright.sync_api import expect, sync_playwright
from servers import form_with_file, serving
from test_page import FLAGS

RUSSIAN = "Привет, как дела?"


@pytest.fixture(scope="module")
def server(t5_small):
    with serving(t5_small, "--fast") as started:
        yield started


def test_both_apis_give_the_warnings(server):
    texts = ["The house is small.", RUSSIAN]
    libre = server.post("/translate", {"q": texts, "source": "en", "target": "de"}).json()
    assert libre["warnings"][0] == [] and "Russian" in libre["warnings"][1][0]
    fields = {"text": texts, "source_lang": "EN", "target_lang": "DE", "tag_handling": "html"}
    good, doubtful = server.post("/v2/translate", fields).json()["translations"]
    assert "warnings" not in good and "Russian" in doubtful["warnings"][0]
    upload = server.post("/translate_file", *form_with_file("a.txt", RUSSIAN, source="en", target="de"))
    assert "line 1" in upload.json()["warnings"][0]


def test_version_3_lists_the_languages(server):
    listed = {entry["lang"]: entry for entry in server.get("/v3/languages?resource=translate_text").json()}
    assert (listed["en"]["usable_as_source"], listed["en"]["usable_as_target"]) == (True, False)
    assert listed["de"]["name"] == "German" and "glossary" in listed["de"]["features"]
    assert server.get("/v3/languages").status == 400


def test_each_text_has_its_own_language(server):
    german = case("auto.q").strip()
    assert (
        server.post("/translate", {"q": german, "source": "auto", "target": "de"}).json()["translatedText"]
        == german
    )
    assert server.post("/detect", {"q": "Привет"}).json()[0]["language"] == "ru"
    reply = server.post(
        "/translate", {"q": ["Good morning.", german, RUSSIAN], "source": "auto", "target": "de"}
    ).json()
    assert [guess["language"] for guess in reply["detectedLanguage"]] == ["en", "de", "ru"]
    assert reply["translatedText"] == ["Guten Morgen.", german, RUSSIAN]


def test_a_document_is_labelled_with_the_clients_region(server):
    reply = server.post(
        "/translate_file", *form_with_file("a.html", '<html lang="en">Hi', source="en", target="FR-CA")
    )
    assert b'lang="fr-CA"' in server.get(reply.json()["translatedFileUrl"].removeprefix(server.url)).body


def test_too_many_strings_or_terms_are_refused_unread(server):
    broken = json.dumps(["a"] * 1_000_000)[:-1]
    assert (
        server.post("/translate_file", *form_with_file("a.json", broken, source="en", target="de")).status
        == 413
    )
    glossary = {"name": "a", "source_lang": "en", "target_lang": "de", "entries": "no tab\n" * 1_800_000}
    assert server.post("/v2/glossaries", glossary).status == 413


def test_silent_connections_do_not_keep_others_out(trained):
    with serving(trained) as server, contextlib.ExitStack() as sockets:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (100, 100))
        for _ in range(120):
            sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.get("/health").status == 200


def test_a_dripping_body_does_not_keep_a_server_from_stopping(trained):
    with serving(trained) as server, socket.create_connection(("127.0.0.1", server.port)) as slow:
        slow.sendall(b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000\r\n\r\n")
        server.get("/health")
        server.process.send_signal(signal.SIGTERM)
        with contextlib.suppress(OSError):
            for _ in range(100):
                slow.sendall(b" ")
                time.sleep(0.2)
        assert server.process.wait(5) == 0


def test_an_upload_that_is_accepted_has_room(trained):
    text = "".join(f"Der Hund sieht {number} Katzen.\n" for number in range(2000))
    with serving(trained) as server, ThreadPoolExecutor(45) as pool:
        upload = form_with_file("a.txt", text, source_lang="DE", target_lang="EN")
        replies = list(pool.map(lambda _: server.post("/v2/document", *upload), range(45)))
        assert 429 in [reply.status for reply in replies]
        for handle in (reply.json() for reply in replies if reply.status != 429):
            assert server.post(f"/v2/document/{handle['document_id']}", handle).json()["status"] != "error"


class Proxy(http.server.BaseHTTPRequestHandler):
    """It serves the page under /mt/. A test can make it answer a route by itself."""

    def forward(self):
        path = self.path.removeprefix("/mt")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        failure = next(
            (reply for route, reply in self.server.failures.items() if path.startswith(route)), None
        )
        if path == self.path:
            failure = 404, "Not found."
        if failure:
            status, headers, content = failure[0], {}, json.dumps({"error": failure[1]}).encode()
        else:
            kind = {"Content-Type": self.headers.get("Content-Type", "")}
            status, headers, content = self.server.behind.call(self.command, path, body, kind)
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = forward


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def proxy(server):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as started:
        started.behind = server
        started.failures = {}
        threading.Thread(target=started.serve_forever, daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture
def page(browser, proxy):
    with browser.new_context() as context:
        opened = context.new_page()
        opened.goto(f"http://127.0.0.1:{proxy.server_port}/mt/")
        expect(opened.get_by_label("Translate into")).to_have_value("de")
        yield opened


def test_the_page_remembers_languages_and_shows_what_is_wrong(page):
    page.get_by_label("Translate into").select_option("ro")
    page.reload()
    expect(page.get_by_label("Translate into")).to_have_value("ro")
    page.get_by_label("Text to translate").fill(RUSSIAN)
    expect(page.get_by_label("Warnings")).to_contain_text("Russian")
    page.get_by_label("Text to translate").fill("many words " * 20_000)
    expect(page.get_by_role("alert")).to_contain_text("send it as a file")
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_the_page_recovers_and_asks_for_a_new_key(page, proxy):
    page.get_by_label("Text to translate").fill("Good morning.")
    expect(page.get_by_role("button", name="Copy")).to_be_enabled()
    proxy.failures["/translate"] = 502, "Bad gateway."
    page.get_by_label("Text to translate").fill("The house is small.")
    expect(page.get_by_role("button", name="Copy")).to_be_disabled()
    expect(page.get_by_role("alert")).to_contain_text("keeps trying")
    proxy.failures.clear()
    expect(page.get_by_role("status")).to_have_text("Das Haus ist klein.")
    proxy.failures["/translate"] = 400, "This server needs an API key, in the field api_key."
    page.get_by_label("Text to translate").fill("Hello.")
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_page_joins_wrapped_lines_and_lights_words_in_tags(page):
    page.get_by_label("Text to translate").fill(
        "I am writing to you because the house that we\nbought is <b>small</b>."
    )
    expect(page.get_by_role("status")).to_contain_text("<b>klein</b>")
    assert "\n" not in page.get_by_role("status").text_content()
    page.locator("#target span", has_text="Haus").hover()
    expect(page.locator("#mirror .lit")).to_have_text("house")


def test_a_file_has_progress_a_cancel_button_and_a_link_that_explains_itself(page, proxy):
    def send(name, text):
        page.locator("#file").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        )

    send("short.txt", "Good morning.")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download short.txt").click()
    assert download.value.suggested_filename == "short.de.txt"
    proxy.failures["/download_file"] = 404, "There is no such document. It may have expired."
    page.get_by_role("link", name="Download short.txt").click()
    expect(page.locator(".failed")).to_contain_text("expired")

    send("long.txt", "".join(f"The house has {number} rooms.\n" for number in range(60)))
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".failed").last).to_contain_text("Cancelled")
