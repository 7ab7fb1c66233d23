import os
import shutil

import pytest

from nmtkit.store import model as model_module
from nmtkit.store import verified
from nmtkit.store.locate import find_model
from nmtkit.store.model import LoadedModel
from nmtkit.system.files import DamagedError, checksum


@pytest.fixture
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(verified, "_SETTLED_SECONDS", -1)
    return shutil.copytree(find_model(trained), tmp_path / "model")


@pytest.fixture
def verifications(monkeypatch):
    folders = []
    monkeypatch.setattr(model_module, "verify", lambda folder, _: folders.append(folder))
    return folders


def test_an_unchanged_model_is_verified_once(folder, verifications):
    LoadedModel.load(folder)
    assert LoadedModel.load(folder).weights_checksum == checksum(folder / "model.safetensors")
    assert verifications == [folder]


def test_files_that_were_just_written_are_not_remembered(folder, verifications, monkeypatch):
    monkeypatch.setattr(verified, "_SETTLED_SECONDS", 1000)
    LoadedModel.load(folder)
    LoadedModel.load(folder)
    assert verifications == [folder, folder]


def test_a_model_loads_without_a_usable_cache(folder, verifications, monkeypatch):
    monkeypatch.setenv("NMTKIT_CACHE", str(folder / "config.json"))
    LoadedModel.load(folder)
    LoadedModel.load(folder)
    assert verifications == [folder, folder]


def test_weights_altered_after_a_load_are_refused_even_with_their_old_time(folder):
    LoadedModel.load(folder)
    path = folder / "model.safetensors"
    before = path.stat()
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has moved on
        path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(DamagedError, match="checksum"):
        LoadedModel.load(folder)


def test_a_checksum_altered_after_a_load_is_refused(folder):
    recorded = LoadedModel.load(folder).weights_checksum
    config = folder / "config.json"
    config.write_text(config.read_text().replace(recorded, "0" * 64))
    with pytest.raises(DamagedError, match="checksum"):
        LoadedModel.load(folder)
