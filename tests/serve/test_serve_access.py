"""Who may use a server, and what it keeps."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, finish, started
from servers import serving

REQUEST = {"q": "Der Hund sieht uns.", "source": "de", "target": "en"}
SITE = "https://shop.example"
OTHER = "https://other.example"


@pytest.fixture(scope="module")
def server(trained):
    with serving(trained) as running:
        yield running


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": OTHER},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_without_a_key_other_sites_are_refused(server, headers):
    assert "--allow-origin" in server.post("/translate", REQUEST, headers).json(403)["error"]
    assert "--allow-origin" in server.get("/v2/glossaries", headers).json(403)["message"]
    assert "Access-Control-Allow-Origin" not in server.call("OPTIONS", "/translate", None, headers).headers


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "[::1]"])
def test_the_servers_own_page_is_served(server, name):
    host = f"{name}:{server.port}"
    assert server.post("/translate", REQUEST, {"Host": host, "Origin": f"http://{host}"}).status == 200
    assert server.get("/", {"Host": host, "Sec-Fetch-Site": "cross-site"}).status == 200


def test_a_named_site_is_served_and_may_read_the_replies(trained):
    with serving(trained, "--allow-origin", "https://Shop.Example:443/") as server:
        preflight = {"Origin": SITE, "Access-Control-Request-Method": "POST"}
        for reply in (
            server.call("OPTIONS", "/translate", None, preflight),
            server.post("/translate", REQUEST, {"Origin": SITE}),
            server.post("/translate", {}, {"Origin": SITE}),
        ):
            assert reply.status != 403
            assert reply.headers["Access-Control-Allow-Origin"] == SITE
        assert server.post("/translate", REQUEST, {"Host": "shop.example", "Origin": SITE}).status == 200
        assert server.post("/translate", REQUEST, {"Origin": OTHER}).status == 403


def test_with_a_key_any_site_and_any_name_may_be_used(trained):
    with serving(trained, "--api-key", "secret") as server:
        headers = {"Origin": OTHER, "Host": "mt.example"}
        reply = server.post("/translate", REQUEST | {"api_key": "secret"}, headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, "*")
        assert "Access-Control-Allow-Origin" not in server.get("/metrics", headers).headers


@pytest.mark.parametrize(
    ("options", "environment", "phrase"),
    [
        (["--host", "0.0.0.0"], {}, "--no-api-key"),
        ([], {"NMTKIT_API_KEY": " "}, "NMTKIT_API_KEY is empty"),
        (["--api-key", "secret", "--no-api-key"], {}, "Choose one"),
        (["--allow-origin", "shop.example"], {}, "https://example.com"),
    ],
)
def test_a_server_that_would_be_open_by_mistake_does_not_start(trained, options, environment, phrase):
    with started("serve", "--model", trained, "--port", 0, *options, env=environment) as process:
        finish(process, timeout=20).refused(phrase)


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/*/server")), ids=lambda path: path.parent.name
)
def test_a_stored_glossary_is_kept_however_old_it_is(trained, stored):
    (path,) = Path(shutil.copytree(stored, "server")).absolute().glob("glossaries/*.json")
    os.utime(path, (0, 0))
    with serving(trained, "--data-dir", path.parents[1]) as server:
        assert server.get(f"/v2/glossaries/{path.stem}/entries").body.decode() == "Hund\tcafé\nKönig\tmonarch"
        request = {"text": [REQUEST["q"]], "source_lang": "DE", "target_lang": "EN", "glossary_id": path.stem}
        assert "café" in server.post("/v2/translate", request).json()["translations"][0]["text"]
    assert path.read_bytes() == (stored / "glossaries" / path.name).read_bytes()


def test_a_glossary_has_a_format_version_and_a_newer_one_stops_the_server(trained):
    fields = {
        "name": "a",
        "source_lang": "de",
        "target_lang": "en",
        "entries": "a\tb",
        "entries_format": "tsv",
    }
    with serving(trained, "--data-dir", Path.cwd()) as server:
        server.post("/v2/glossaries", fields).json(201)
    (path,) = Path("glossaries").iterdir()
    stored = json.loads(path.read_text())
    assert (stored["format"], stored["format_version"]) == ("nmtkit-glossary", 2)
    path.write_text(json.dumps(stored | {"format_version": 99}))
    with started("serve", "--model", trained, "--port", 0, "--data-dir", ".") as process:
        finish(process, timeout=20).refused("Upgrade nmtkit")
