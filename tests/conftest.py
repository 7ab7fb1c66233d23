import os
import signal
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and bit-exact results need a fixed count
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # `make gpu-check` covers the GPU
import hypothesis
import pytest
import yaml

pytest.register_assert_rewrite("helpers")

from helpers import nmtkit, write_pairs  # noqa: E402

from nmtkit import Translator  # noqa: E402
from nmtkit.convert.hub import HubUnreachable, NotOnHub  # noqa: E402
from nmtkit.convert.resolve import resolve_model  # noqa: E402
from nmtkit.data.corpora import grammar  # noqa: E402

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis.settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and the tests' own processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NMTKIT_CACHE", str(tmp_path / "cache"))
    for name in list(os.environ):
        if (
            name in ("NMTKIT_MIRROR", "NMTKIT_MODEL", "NMTKIT_API_KEY", "NMTKIT_LLM_API_KEY")
            or name.startswith("SLURM_")
            or name.lower().endswith("_proxy")
        ):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def pairs():
    """Generated training, validation and test pairs."""
    return grammar.generate(train=1500, held_out=12)


@pytest.fixture(scope="session")
def texts(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("texts")
    for split, held in zip(("train", "valid", "test"), pairs, strict=True):
        write_pairs(folder / split, held)
    return folder


@pytest.fixture(scope="session")
def data(texts):
    splits = [word for split in ("train", "valid", "test") for word in (f"--{split}", texts / split)]
    nmtkit("prepare", "--langs", "de-en", *splits, "--vocab-size", 600, "--out", texts / "data").ok()
    return texts / "data"


@pytest.fixture(scope="session")
def recipe(data):
    """Twenty steps of a tiny model with dropout, saved at every fifth."""
    model = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 32, "heads": 2}
    train = {
        "batch_tokens": 300,
        "max_steps": 20,
        "warmup_steps": 5,
        "lr": 3e-3,
        "save_every": 5,
        "log_every": 2,
    }
    sections = {
        "data": {"path": str(data)},
        "model": model,
        "train": train,
        "search": {"max_extra_tokens": 2},
    }
    path = data.parent / "tiny.yaml"
    path.write_text(yaml.safe_dump(sections))
    return path


@pytest.fixture(scope="session")
def undisturbed(recipe):
    """The run of `recipe`, to compare interrupted ones with."""
    nmtkit("train", recipe, "--out", recipe.parent / "undisturbed").ok()
    return recipe.parent / "undisturbed"


@pytest.fixture(scope="session")
def trained(data):
    """A run that has learned enough to give each sentence a translation of its own."""
    overrides = ["data.corpus=null", f"data.path={data}", "model.d_model=48", "model.d_ff=96"]
    overrides += ["train.max_steps=200", "train.batch_tokens=512", "train.valid_every=200"]
    nmtkit("train", "demo-de-en", *overrides, "--out", data.parent / "trained").ok()
    return data.parent / "trained"


@pytest.fixture(scope="session")
def t5_small(tmp_path_factory):
    """The folder of the real google-t5/t5-small, converted."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        # Parallel workers share this folder, so only one of them converts the model.
        shared = tmp_path_factory.getbasetemp()
        monkeypatch.setenv(
            "NMTKIT_CACHE", str(shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared)
        )
        try:
            return resolve_model(Path("google-t5/t5-small@main"))
        except (HubUnreachable, NotOnHub) as error:
            pytest.skip(f"t5-small cannot be downloaded here: {error}")


@pytest.fixture(scope="session")
def t5(t5_small):
    return Translator.load(t5_small, langs="en-de")


@pytest.fixture
def llm(monkeypatch):
    """A scripted language model. Its client hardly pauses between two tries."""
    from scripted_llm import running_llm

    monkeypatch.setattr("nmtkit.translation.llm.client._PAUSES", (0.001,) * 4)
    monkeypatch.setattr("nmtkit.translation.llm.client._BUSY_PAUSES", (0.001,) * 9)
    with running_llm() as server:
        yield server
