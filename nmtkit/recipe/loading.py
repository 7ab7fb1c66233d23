"""Loading a recipe: its YAML file, then the overrides, then defaults for whatever is still unset."""

import copy
import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.errors import InputError, suggest
from nmtkit.formats.syntax.yaml import parse_yaml, read_yaml
from nmtkit.models.registry import ModelConfig
from nmtkit.recipe.inheritance import Section, inherit
from nmtkit.recipe.schema import REVERSING_KEYS, DataSettings, Recipe, TrainSettings
from nmtkit.recipe.shipped import shipped_recipes
from nmtkit.settings import Settings
from nmtkit.store import formats
from nmtkit.store.migrations import RECIPE_MIGRATIONS
from nmtkit.store.runs import RECIPE_FILE
from nmtkit.store.search_settings import USUAL_LENGTH_RATIO, SearchSettings
from nmtkit.tasks import Task, find_task

_SECTIONS = ("data", "model", "train", "search")
_UNLIMITED_STEPS = 10**9


def find_recipe(name: str) -> Path:
    """The file that `name` means: a path, or else the name of a shipped recipe."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    shipped = shipped_recipes()
    if name not in shipped:
        raise InputError(f"{name!r} is neither a file nor a shipped recipe. {suggest(name, shipped)}")
    return shipped[name]


class WrittenRecipe:
    """A recipe's file with its overrides, unchecked. The file is read once, since it may be a pipe."""

    def __init__(self, path: Path, overrides: Sequence[str] = ()) -> None:
        self.path = path
        self.sections: dict[str, Section] = {name: {} for name in _SECTIONS}
        self.overridden: set[str] = set()
        self._read_file()
        for override in overrides:
            self._apply_override(override)
        # `auto` is no setting of the run, whose own recipe holds the choices instead.
        flag = {"auto": self.sections["train"].pop("auto", None) or False}
        self.is_auto = TrainSettings.parse(flag, self.locator("train")).auto

    def load(self, choices: Mapping[str, Any]) -> Recipe:
        """The whole recipe. `choices` are by dotted key, and count only where nothing is written."""
        chosen = copy.deepcopy(self)
        chosen._add(choices)
        return _complete(chosen, resolved=False)

    def _add(self, values: Mapping[str, Any]) -> None:
        for dotted, value in values.items():
            section, _, key = dotted.partition(".")
            self.sections[section].setdefault(key, value)

    def _read_file(self) -> None:
        document = read_yaml(self.path)
        self.locations = {key: f"{self.path}, line {line}: {key}" for key, line in document.lines.items()}
        if not isinstance(document.value, dict):
            raise InputError(
                f"{self.path} is not a recipe. It should have the sections {', '.join(_SECTIONS)}."
            )
        for section, values in document.value.items():
            location = self.locations[section]
            if section not in _SECTIONS:
                raise InputError(f"{location}: there is no such section. {suggest(section, _SECTIONS)}")
            if not isinstance(values, dict | None):
                raise InputError(f"{location}: it should hold indented lines of `key: value`.")
            self.sections[section].update(values or {})
        if self.path.name == RECIPE_FILE and formats.RUN.holds(self.path.parent):
            self._migrate(formats.RUN.stored_version(self.path.parent))

    def _migrate(self, version: int) -> None:
        """Bring the recipe that a run stored up to date, in memory."""
        values = self.flat()
        for migrate in RECIPE_MIGRATIONS[version - 1 :]:
            values = migrate(values)
        self.sections = {name: {} for name in _SECTIONS}
        self._add(values)

    def flat(self) -> dict[str, Any]:
        sections = self.sections.items()
        return {f"{section}.{key}": value for section, values in sections for key, value in values.items()}

    def _apply_override(self, override: str) -> None:
        dotted, equals, text = override.partition("=")
        section, dot, key = dotted.partition(".")
        if not (equals and dot and section in _SECTIONS):
            raise InputError(
                f"{override!r} is not an override. Write SECTION.KEY=VALUE, such as train.max_steps=100. "
                f"The sections are {', '.join(_SECTIONS)}."
            )
        # Only a list is read as YAML, so that a path may hold any character.
        value = parse_yaml(text, dotted).value if text.startswith("[") else text
        value = None if value in ("", "null", "~") else value
        earlier = self.sections[section].get(key) if dotted in self.overridden else None
        if dotted == "data.train" and earlier and value and earlier != value:  # a corpus would be lost
            raise InputError(f"{dotted} is given twice. For several corpora, write '{dotted}=[A, B]'.")
        self.sections[section][key] = value
        self.locations[dotted] = dotted
        self.overridden.add(dotted)

    def limits_steps_as_well(self) -> bool:
        """Whether `max_steps` holds beside `minutes`. The file's does not, if `minutes` is an override."""
        if "max_steps" not in self.given("train"):
            return False
        return "train.max_steps" in self.overridden or "train.minutes" not in self.overridden

    def location(self, section: str, key: str) -> str:
        dotted = f"{section}.{key}"
        return self.locations.get(dotted, f"{self.path}: {dotted}".rstrip("."))

    def locator(self, section: str) -> Callable[[str], str]:
        return functools.partial(self.location, section)

    def given(self, section: str) -> Section:
        """The section without its nulls."""
        return {key: value for key, value in self.sections[section].items() if value is not None}

    def turned_off(self, section: str, schema: type[Settings]) -> Section:
        """The section's nulls on keys that can be None. A null on any other key only asks for its default."""
        nulls = [key for key, value in self.sections[section].items() if value is None]
        fields = schema.model_fields
        return {
            key: None
            for key in nulls
            if key in fields and type(None) in typing.get_args(fields[key].annotation)
        }


def load_recipe(path: Path, overrides: Sequence[str] = (), *, resolved: bool = False) -> Recipe:
    """Read and validate a recipe. A run's own copy is `resolved`: it inherits nothing from `init_from`."""
    return _complete(WrittenRecipe(path, overrides), resolved=resolved)


def _complete(written: WrittenRecipe, *, resolved: bool) -> Recipe:
    data = written.given("data")
    model = written.given("model")
    train = written.given("train")
    inherited_search: Section = {}
    if "init_from" in train and not resolved:
        data, model, inherited_search = inherit(str(train["init_from"]), data, model, written.locator)
    if "minutes" in train and not written.limits_steps_as_well():
        train["max_steps"] = _UNLIMITED_STEPS
    task = _task_of(data, written.location("data", "task"))

    train = {**task.defaults.get("train", {}), **written.turned_off("train", TrainSettings), **train}
    search = {
        **task.defaults.get("search", {}),
        **inherited_search,
        **written.turned_off("search", SearchSettings),
        **written.given("search"),
    }
    has_default_length_ratio = "max_extra_tokens" not in search and "max_length_ratio" not in search
    if has_default_length_ratio:
        search["max_length_ratio"] = USUAL_LENGTH_RATIO

    recipe = Recipe(
        data=_parse_data(written, data, task),
        model=_parse_model(written, model, task),
        train=TrainSettings.parse(train, written.locator("train")),
        search=SearchSettings.parse(search, written.locator("search")),
        has_default_length_ratio=has_default_length_ratio,
    )
    for key in REVERSING_KEYS:
        if getattr(recipe.train, key) and (task.sides or len(recipe.data.wanted_directions) > 1):
            raise InputError(f"{written.location('train', key)}: it is for translating in one direction.")
    return recipe


def _task_of(data: Section, location: str) -> Task:
    """The recipe's task. A prepared folder records its own."""
    name = data.get("task")
    path = Path(str(data.get("path")))
    if "path" in data and formats.DATA.holds(path):
        prepared = formats.DATA.read(path).get("options", {}).get("task", "translate")
        if name not in (None, prepared):
            raise InputError(f"{location}: {path} was prepared for the task {prepared}, not {name}.")
        name = prepared
    return find_task(str(name or "translate"), location)


def _parse_data(written: WrittenRecipe, given: Section, task: Task) -> DataSettings:
    if "path" in given:  # the folder is already prepared, so there are no defaults to apply or turn off
        values = {key: value for key, value in given.items() if key != "task"}
    else:
        corpus = CORPORA.get(str(given.get("corpus")))
        defaults = corpus.options if corpus else task.defaults.get("data", {})
        values = {**defaults, **written.turned_off("data", DataSettings), **given}
    return DataSettings.parse(values, written.locator("data"))


def _parse_model(written: WrittenRecipe, given: Section, task: Task) -> ModelConfig:
    defaults = task.defaults.get("model", {})
    model = ModelConfig.parse({**defaults, **given}, written.locator("model"))
    # Which keys can be None is known only once the architecture is.
    turned_off = written.turned_off("model", model.architecture.config)
    return ModelConfig.parse({**defaults, **turned_off, **given}, written.locator("model"))
