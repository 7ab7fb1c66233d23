"""Models by name, from a hub that the tests serve themselves."""

import fcntl
import hashlib
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import checkpoints
import pytest
from helpers import ROOT, flip_byte, nmtkit, spawn

from nmtkit import Translator

COMMIT = "a" * 40
CARD = "---\nlanguage:\n- de\nlicense: cc-by-nc-4.0\n---\n# A card\n"


@pytest.fixture(scope="module")
def tiny_t5(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("t5")
    checkpoints.t5(folder, pairs)
    checkpoints.edit_json(
        folder / "config.json", task_specific_params={"translation_en_to_de": {"prefix": "to: "}}
    )
    (folder / "README.md").write_text(CARD)
    return folder


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(f"{self.command} {self.path}")
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, file = rest.partition("/")
        if hub.failure:
            return self.refuse(hub.failure, "RepoNotFound")
        if repository == "us/gated":
            return self.refuse(403, "GatedRepo")
        if repository not in hub.models:
            return self.refuse(404, "RepoNotFound")
        if unquote(revision) not in ("main", "v2", COMMIT):
            return self.refuse(404, "RevisionNotFound")
        path = hub.models[repository] / file
        if not path.exists():
            return self.refuse(404, "EntryNotFound")
        content = path.read_bytes()
        self.answer(200, {"ETag": hashlib.sha1(content).hexdigest(), "Content-Length": len(content)})
        if self.command == "GET":
            self.wfile.write(content[:100] if file == hub.cut_short else content)
        return None

    do_GET = do_HEAD

    def refuse(self, status, code):
        self.answer(status, {"X-Error-Code": code, "Content-Length": 0})

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"X-Repo-Commit": COMMIT}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tiny_t5, monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.models = {"us/t5": tiny_t5, "google-t5/t5-small": tiny_t5}
        server.requests = []
        server.cut_short = None
        server.failure = None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


def disconnect(hub):
    hub.shutdown()
    hub.server_close()


def converted():
    return sorted(path.parent.name for path in Path("cache").glob("models-*/**/config.json"))


def translate(*options):
    return nmtkit("translate", *options, stdin="The dog.\n")


def test_the_first_run_shows_the_licence_and_the_second_needs_no_network_and_no_torch(hub, tiny_t5):
    first = translate("--model", "us/t5").ok()
    assert "cc-by-nc-4.0, which forbids commercial use" in first.err
    disconnect(hub)
    second = spawn(
        "translate", "--model", "us/t5", stdin=b"The dog.\n", env={"PYTHONPROFILEIMPORTTIME": "1"}
    ).ok()
    assert second.out == first.out == translate("--model", tiny_t5).out
    assert not {"torch", "huggingface_hub", "licence"} & set(second.err.split())
    facts = json.loads(nmtkit("info", "us/t5", "--json").ok().out)
    assert facts["origin"] == {"name": "us/t5", "commit": COMMIT, "license": "cc-by-nc-4.0"}


def test_each_revision_is_kept_apart(hub):
    translate("--model", "us/t5@v2").ok()
    assert converted() == ["us--t5@v2"] and "HEAD /us/t5/resolve/v2/config.json" in hub.requests


def test_a_local_path_wins_and_a_mistyped_one_is_not_sent_to_the_hub(hub, trained):
    shutil.copytree(trained / "model", "us/t5")
    assert translate("--model", "us/t5").ok().out == translate("--model", trained).out
    translate("--model", "us/t6").refused("does not exist")
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("us/t6", "Check the spelling"), ("us/gated", "HF_TOKEN"), ("us/t5@v9", "no branch, tag or commit v9")],
)
def test_a_name_that_cannot_be_fetched_is_given_its_remedy(hub, name, remedy):
    translate("--model", name).refused(name, remedy)
    assert not converted()


def test_a_decoder_only_model_is_refused_before_its_weights_are_fetched(hub, tiny_t5):
    hub.models["us/gpt"] = Path(shutil.copytree(tiny_t5, "gpt")).absolute()
    (hub.models["us/gpt"] / "config.json").write_text('{"model_type": "gpt2"}')
    translate("--model", "us/gpt").refused("'gpt2'", "not an encoder-decoder model")
    assert not any("safetensors" in request for request in hub.requests)


def test_without_a_network_only_what_the_hubs_cache_holds_can_be_converted(hub):
    wanted = translate("--model", "us/t5").ok().out
    shutil.rmtree("cache")
    disconnect(hub)
    assert translate("--model", "us/t5").ok().out == wanted
    translate("--model", "google-t5/t5-small").refused("cannot be reached", "Connect to a network")


def test_a_download_that_is_cut_short_leaves_nothing_half_made(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the library's own attempts
    hub.cut_short = "model.safetensors"
    translate("--model", "us/t5").refused("download of model.safetensors", "again", status=1)
    assert not converted()
    hub.cut_short = None
    translate("--model", "us/t5").ok()


def test_jobs_that_race_convert_it_once(hub):
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda _: Translator.load("us/t5").translate(["The dog."]), range(4)))
    assert outputs == outputs[:1] * 4
    assert sum(request.startswith("HEAD") and "safetensors" in request for request in hub.requests) == 1


def test_a_conversion_that_was_cut_short_is_made_again(hub):
    wanted = translate("--model", "us/t5").ok().out
    (weights,) = Path("cache").glob("models-*/*/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:500])
    assert translate("--model", "us/t5").ok().out == wanted


def test_a_folder_is_converted_again_when_it_changes(tiny_t5):
    folder = Path(shutil.copytree(tiny_t5, "mine"))
    assert "Converted" in translate("--model", folder).ok().err
    assert "Converted" not in translate("--model", folder).ok().err
    checkpoints.edit_json(folder / "config.json", task_specific_params=checkpoints.T5_TASKS)
    translate("--model", folder).refused("--langs", "de-en, de-fr")
    assert len(converted()) == 1


def test_a_direction_alone_takes_the_users_run_or_else_opus_mt_or_else_t5(hub, trained, pairs):
    shutil.copytree(trained, "runs/mine")
    assert "Using runs/mine/model" in translate("--langs", "deu-eng").ok().err

    Path("opus").mkdir()
    checkpoints.marian(Path("opus"), pairs)
    hub.models["Helsinki-NLP/opus-mt-de-fr"] = Path("opus").absolute()
    assert "Using Helsinki-NLP/opus-mt-de-fr" in translate("--langs", "de-DE-fra").ok().err

    assert "Using google-t5/t5-small" in translate("--langs", "en-de").ok().err


def test_t5_stands_in_with_a_warning_and_only_until_opus_mt_can_be_had(hub, tiny_t5):
    assert "status 404" in translate("--langs", "en-de").ok().err
    hub.models["Helsinki-NLP/opus-mt-en-de"] = tiny_t5
    assert "Using Helsinki-NLP/opus-mt-en-de" in translate("--langs", "en-de").ok().err


def test_a_pair_that_opus_mt_lacks_gets_its_big_model_or_the_name_of_another(hub, pairs):
    Path("opus").mkdir()
    checkpoints.marian(Path("opus"), pairs)
    hub.models["Helsinki-NLP/opus-mt-tc-big-de-fr"] = Path("opus").absolute()
    assert "Using Helsinki-NLP/opus-mt-tc-big-de-fr" in translate("--langs", "de-fr").ok().err
    assert "spelling" not in translate("--langs", "en-ja").refused("--model facebook/m2m100_418M").err
    translate("--langs", "en-qu").refused("--model facebook/nllb-200-distilled-600M", "non-commercial")


@pytest.mark.parametrize("name", ["runs/typo", "./private/typo", "private/model.pt"])
def test_a_missing_path_is_not_sent_to_the_hub(hub, name):
    translate("--model", name).refused("does not exist")
    assert not hub.requests


def test_a_name_without_its_owner_or_a_misspelt_run_gets_a_hint(trained):
    translate("--model", "t5-small").refused("Did you mean 'google-t5/t5-small'?")
    shutil.copytree(trained, "runs/baseline")
    translate("--model", "runs/basline").refused("Did you mean 'runs/baseline'?")


def test_a_model_in_the_hubs_cache_is_used_although_the_hub_refuses(hub):
    wanted = translate("--model", "us/t5").ok().out
    shutil.rmtree("cache")
    hub.failure = 401
    assert translate("--model", "us/t5").ok().out == wanted


def test_without_a_network_a_file_that_was_never_fetched_is_not_taken_to_be_absent(hub):
    translate("--model", "us/t5").ok()
    shutil.rmtree("cache")
    next(Path("hub").glob("*/snapshots/*/generation_config.json")).unlink()
    disconnect(hub)
    translate("--model", "us/t5").refused("generation_config.json", "has not been downloaded")


def test_the_hubs_library_is_new_enough_to_take_an_endpoint():
    (minor,) = re.findall(r"huggingface-hub>=0\.(\d+)", (ROOT / "pyproject.toml").read_text())
    assert int(minor) >= 34


@pytest.mark.parametrize("name", ["model.safetensors", "sentencepiece.model", "config.json"])
def test_a_damaged_conversion_is_made_again(hub, name):
    wanted = translate("--model", "us/t5").ok().out
    flip_byte(next(Path("cache").glob(f"models-*/*/{name}")))
    assert translate("--model", "us/t5").ok().out == wanted


def test_an_older_conversion_is_made_again_in_its_place_with_the_same_weights(hub):
    translate("--model", "us/t5").ok()
    (path,) = Path("cache").glob("models-*/*/config.json")
    current = path.read_text()
    checkpoints.edit_json(path, format_version=2)
    assert "Converted" in translate("--model", "us/t5").ok().err
    assert path.read_text() == current

    checkpoints.edit_json(path, format_version=2)
    disconnect(hub)
    shutil.rmtree("hub")
    assert "An older conversion" in translate("--model", "us/t5").ok().err


def test_what_a_killed_download_left_is_removed_and_a_running_one_is_not(hub):
    blobs, locks = Path("hub/models--us--t5/blobs"), Path("hub/.locks/models--us--t5")
    for folder in (blobs, locks):
        folder.mkdir(parents=True)
    for name in ("killed", "running"):
        (blobs / f"{name}.0123abcd.incomplete").touch()
    with (locks / "running.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        translate("--model", "us/t5").ok()
    assert [path.name for path in blobs.glob("*.incomplete")] == ["running.0123abcd.incomplete"]
