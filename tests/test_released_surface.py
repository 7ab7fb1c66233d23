"""All that a release offered is still offered: commands, names, recipe keys and the public API.

stored/surface-N.json lists a release's, and never changes. Additions are fine.
To record a release, with that release installed: python tests/test_released_surface.py N
"""

import dataclasses
import hashlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import pytest
import typer
import yaml
from helpers import ROOT, nmtkit

import nmtkit as package
from nmtkit.cli import app

STORED = ROOT / "tests" / "stored"
EXAMPLE_ARCHITECTURE = ROOT / "tests" / "injected" / "bag_of_words.py"
CLASSES = (
    "nmtkit:NmtkitError",
    "nmtkit:Tokenizer",
    "nmtkit:Translation",
    "nmtkit:Translator",
    "nmtkit.models.base:Model",
    "nmtkit.models.registry:Architecture",
    "nmtkit.settings:Settings",
)
INTERNAL_MEMBERS = {"nmtkit.models.base:Model": {"engine"}}
VARIABLE = re.compile(
    r"""["']((?:NMTKIT|SLURM|MASTER|HF|XDG)_[A-Z_]+|(?:LOCAL_)?RANK|WORLD_SIZE|CC)["']""",
)

# A recipe that is valid stops at this file, which is not there.
ABSENT = "absent-file"
OWN_FILES = {"train": ABSENT, "valid": ABSENT, "source": "de", "target": "en"}
EXAMPLES_BY_KIND = {"integer": "2", "number": "0.5", "text": ABSENT, "list": f"[{ABSENT}]"}
EXAMPLES_BY_KEY = {
    "data.columns": "[de, en]",
    "data.corpus": "demo-de-en",
    "data.encoding": "latin-1",
    "data.source": "fr",
    "data.target": "fr",
    "data.weights": "[2]",
    "train.bleu_tokenize": "char",
    "train.freeze": "[encoder]",
}
NO_LANGUAGES = ["data.source=null", "data.target=null"]
NO_FILES = ["data.train=null", "data.valid=null"]
COMPANIONS = {
    "data.task=lm": NO_LANGUAGES,
    "data.task=parse": NO_LANGUAGES,
    f"data.column={ABSENT}": ["data.task=lm", *NO_LANGUAGES],
    "data.hold_out=2": ["data.valid=null"],
    "data.corpus=demo-de-en": [*NO_FILES, f"data.vocab_from={ABSENT}"],
    f"data.path={ABSENT}": NO_FILES,
}


def find_commands(command=None, name="nmtkit"):
    """Each command's arguments in order, and its options by each of their flags."""
    command = command or typer.main.get_command(app)
    arguments = []
    options = {}
    for parameter in command.params:
        facts = {
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
            "default": parameter.default,
        }
        if parameter.param_type_name == "argument":
            arguments.append({"name": parameter.metavar} | facts)
        else:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                options[flag] = {"takes_value": not parameter.is_flag} | facts
    found = {name: {"arguments": arguments, "options": options}}
    for word, member in getattr(command, "commands", {}).items():
        found |= find_commands(member, f"{name} {word}")
    return found


def find_variables():
    """The environment variables that the code names. Some take effect only on a GPU or a cluster."""
    paths = Path(package.__file__).parent.rglob("*.py")
    return sorted({name for path in paths for name in VARIABLE.findall(path.read_text("utf-8"))})


def find_names():
    catalogue = json.loads(nmtkit("info", "--json").ok().out)
    return {kind: sorted(catalogue[kind]) for kind in ("architectures", "recipes", "corpora")}


def find_recipe_keys():
    """The tables of `train --keys`, as {heading: {dotted key: values to try}}."""
    tables = {}
    for line in nmtkit("train", "--keys").ok().out.splitlines():
        if line.startswith("## "):
            section = heading = line.removeprefix("## ")
        elif line.startswith("### "):
            heading = line.removeprefix("### ")
        elif line.startswith("| `") and line.count(" | ") == 3:
            name, kind, default, _ = line.removeprefix("| ").split(" | ")
            key = f"{section}.{name.strip('`')}"
            values = re.findall(r"`(.*?)`", kind) or re.findall(r"`(.*?)`", default)
            tables.setdefault(heading, {})[key] = values or [EXAMPLES_BY_KEY.get(key, EXAMPLES_BY_KIND[kind])]
    return tables


def describe_parameters(function):
    """Each parameter as its kind, then its name and any default."""
    parameters = inspect.signature(function).parameters.values()
    return [f"{one.kind.description}: {one.replace(annotation=one.empty)}" for one in parameters]


def describe_member(owner, name):
    member = getattr(owner, name)
    if isinstance(member, property):
        return {"kind": "property"}
    if not callable(member):
        return {"kind": "attribute"}
    kind = "class method" if inspect.ismethod(member) else "method"
    return {"kind": kind, "parameters": describe_parameters(member)}


def describe_class(path):
    owner = pkgutil.resolve_name(path)
    names = {name for name in vars(owner) if not name.startswith("_")} - INTERNAL_MEMBERS.get(path, set())
    return {
        "members": {name: describe_member(owner, name) for name in sorted(names)},
        "abstract": sorted(getattr(owner, "__abstractmethods__", ())),
        "fields": describe_parameters(owner) if dataclasses.is_dataclass(owner) else None,
    }


def hash_example_architecture():
    return hashlib.sha256(EXAMPLE_ARCHITECTURE.read_bytes()).hexdigest()


def assert_same_calls_work(found, released, name):
    """Released parameters keep their names, order and defaults. New ones are optional and displace none."""
    found = [
        one.partition("=")[0] if one.partition("=")[0] in released else one for one in found
    ]  # now optional
    assert [one for one in found if one in released] == released, name
    positional = [one for one in released if one.startswith("positional")]
    assert found[: len(positional)] == positional, name
    for added in set(found) - set(released):
        assert "=" in added or added.startswith("variadic"), f"{name} now requires {added}"


def assert_same_uses_work(found, released, name):
    """An argument or an option may become optional or repeatable, and is otherwise as it was."""
    assert released["required"] or not found["required"], f"{name} is now required"
    assert found["repeats"] or not released["repeats"], f"{name} no longer repeats"
    assert found.get("takes_value") == released.get("takes_value"), name
    assert released["required"] or found["default"] == released["default"], f"{name} has another default"


@pytest.fixture(params=sorted(STORED.glob("surface-*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text("utf-8"))


def test_each_command_keeps_its_arguments_and_flags(released):
    commands = find_commands()
    for name, before in released["commands"].items():
        assert name in commands
        arguments = commands[name]["arguments"]
        options = commands[name]["options"]
        assert len(arguments) >= len(before["arguments"]), name
        for found, argument in zip(arguments, before["arguments"], strict=False):
            assert_same_uses_work(found, argument, f"{name} {argument['name']}")
        for flag, option in before["options"].items():
            assert flag in options, f"{name} has lost {flag}"
            assert_same_uses_work(options[flag], option, f"{name} {flag}")
        added = arguments[len(before["arguments"]) :]
        added += [option for flag, option in options.items() if flag not in before["options"]]
        assert not any(one["required"] for one in added), f"{name} requires something new"
        for flag in ("-h", "--help"):
            assert "Usage:" in nmtkit(*name.split()[1:], flag).ok().out


def test_the_code_still_names_each_environment_variable(released):
    assert set(released["variables"]) <= set(find_variables())


def test_variables_choose_the_model_and_the_mirror(monkeypatch):
    monkeypatch.setenv("NMTKIT_MODEL", ABSENT)
    nmtkit("translate").refused(ABSENT)
    monkeypatch.setenv("NMTKIT_MIRROR", str(Path.cwd()))
    assert "mirror" in nmtkit("prepare", "multi30k-de-en", "--dry-run").ok().out


def test_each_architecture_recipe_and_corpus_keeps_its_name(released):
    found = find_names()
    for kind, names in released["names"].items():
        assert set(names) <= set(found[kind]), kind


def stops_only_at_the_absent_file(*overrides):
    """Whether `train` accepts the recipe. It checks every key before it looks for any data."""
    Path("recipe.yaml").write_text(yaml.safe_dump({"data": OWN_FILES}))
    result = nmtkit("train", "recipe.yaml", *overrides, "--out", "run").refused()
    return ABSENT in result.err


def test_each_recipe_key_is_accepted_with_each_of_its_choices(released):
    assert not stops_only_at_the_absent_file(f"train.no_such_key={ABSENT}")
    for heading, keys in released["recipe_keys"].items():
        architectures = [name for name in heading.split(", ") if name in released["names"]["architectures"]]
        for name in architectures:
            assert stops_only_at_the_absent_file(f"model.arch={name}"), name
        chosen = [f"model.arch={name}" for name in architectures[:1]]
        for key, values in keys.items():
            for value in values:
                override = f"{key}={value}"
                overrides = [*chosen, override, *COMPANIONS.get(override, [])]
                assert stops_only_at_the_absent_file(*overrides), overrides


def test_the_public_classes_keep_their_signatures(released):
    assert set(released["exports"]) <= set(package.__all__)
    for path, before in released["classes"].items():
        owner = pkgutil.resolve_name(path)
        for name, member in before["members"].items():
            found = describe_member(owner, name)
            assert found["kind"] == member["kind"], f"{path}.{name}"
            if "parameters" in member:
                assert_same_calls_work(found["parameters"], member["parameters"], f"{path}.{name}")
        now = describe_class(path)
        assert set(now["abstract"]) <= set(before["abstract"]), f"{path} asks more of its subclasses"
        if before["fields"]:
            assert_same_calls_work(now["fields"], before["fields"], path)


def test_the_example_architecture_is_the_released_file(released):
    """test_stored.py runs it, which says something only as long as it is unchanged."""
    assert hash_example_architecture() == released["bag_of_words_sha256"]


def record(path):
    surface = {
        "commands": find_commands(),
        "variables": find_variables(),
        "names": find_names(),
        "recipe_keys": find_recipe_keys(),
        "exports": package.__all__,
        "classes": {name: describe_class(name) for name in CLASSES},
        "bag_of_words_sha256": hash_example_architecture(),
    }
    with path.open("x", encoding="utf-8") as file:
        print(json.dumps(surface, indent=1), file=file)


if __name__ == "__main__":
    record(STORED / f"surface-{sys.argv[1]}.json")
