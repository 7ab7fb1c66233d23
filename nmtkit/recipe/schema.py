"""The recipe: every setting of a training run, each declared once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nmtkit.data.corpora import CORPORA
from nmtkit.data.options import Language, PrepareOptions
from nmtkit.errors import InputError, suggest
from nmtkit.models.registry import ModelConfig
from nmtkit.readers.yaml_file import parse_yaml, read_yaml
from nmtkit.recipe.inheritance import inherit
from nmtkit.recipe.shipped import shipped_recipes
from nmtkit.settings import Settings
from nmtkit.store import formats
from nmtkit.store.search_settings import SearchSettings
from nmtkit.tasks import TASKS, Task, find_task

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class DataSettings(PrepareOptions):
    corpus: str | None = Field(None, description="A named corpus. It is prepared under ./data if need be.")
    path: str | None = Field(None, description="A folder that `prepare` wrote.")
    train: Annotated[list[str] | None, _ONE_OR_MORE] = Field(
        None,
        min_length=1,
        description="Your own training text: a PATH or a list of them, prepared inside the run.",
    )
    valid: str | None = Field(None, description="Your own validation text.")
    test: str | None = Field(None, description="Your own test text.")
    source: Language | None = Field(
        None, description="The language to translate from. By default the data's first."
    )
    target: Language | None = Field(None, description="The language to translate into.")
    weights: Annotated[list[Annotated[float, Field(ge=0, le=1000)]] | None, _ONE_OR_MORE] = Field(
        None,
        description="For each training corpus, in order: how many times an epoch holds it, such as [1, 2.5].",
    )

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        given = [key for key in ("corpus", "path", "train") if getattr(self, key)]
        if len(given) != 1:
            extra = f" Unset one, such as with data.{given[0]}=null." if given else ""
            raise ValueError(f"give exactly one of corpus, path and train.{extra}")
        if self.corpus and self.corpus not in CORPORA:
            raise ValueError(f"there is no corpus named {self.corpus!r}. {suggest(self.corpus, CORPORA)}")
        if TASKS[self.task].sides:
            if self.corpus or self.source or self.target:
                raise ValueError(f"the task {self.task} takes no corpus, source or target. Unset them.")
            if self.train and not (self.valid or self.hold_out):
                raise ValueError("your own files need valid or hold_out as well as train.")
        elif self.train and not ((self.valid or self.hold_out) and self.source and self.target):
            raise ValueError("your own files need valid, source and target as well as train.")
        if not self.train and (self.valid or self.test):
            raise ValueError(f"valid and test go with train, not with {given[0]}.")
        if self.source and self.source == self.target:
            raise ValueError("source and target are the same language.")
        if self.path and (ignored := sorted(self.model_fields_set & PrepareOptions.model_fields.keys())):
            raise ValueError(f"{ignored[0]} has no effect on a folder that is already prepared. Unset it.")
        if self.weights is not None and not any(self.weights):
            raise ValueError("at least one weight has to be above 0.")
        return self

    @property
    def options(self) -> PrepareOptions:
        return PrepareOptions(**self.model_dump(include=set(PrepareOptions.model_fields)))


class TrainSettings(Settings):
    batch_tokens: int = Field(25_000, gt=0, description="Real target tokens an update, over all workers.")
    max_steps: int = Field(100_000, gt=0, description="Stop after this many updates.")
    epochs: int | None = Field(
        None, gt=0, description="Stop sooner, after this many times the first epoch's updates."
    )
    seed: int = Field(
        1, ge=0, lt=2**63, description="It decides the initial weights, the batches and the dropout."
    )
    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="The share of each label spread over the vocabulary."
    )

    init_from: str | None = Field(
        None, description="A model to fine-tune. It gives the architecture, the weights and the vocabulary."
    )
    freeze: Annotated[list[str] | None, _ONE_OR_MORE] = Field(
        None,
        description="Parts to keep fixed: `embeddings`, `encoder`, `decoder`, or layers such as `encoder.0`.",
    )

    embeddings: str | None = Field(
        None, description="A GloVe or word2vec text file that embeddings start from."
    )
    source_embeddings: str | None = Field(
        None, description="Such a file for the source, if that has a vocabulary of its own."
    )
    rescale_embeddings: bool = Field(
        True, description="Scale those vectors, all by one factor, to the size of the model's random start."
    )
    freeze_embeddings: bool = Field(False, description="Keep the embeddings that start from a file fixed.")

    optimizer: Literal["adam", "muon"] = Field(
        "adam",
        description="`muon` is Muon for the layers' matrices and Adam for the rest. It wins in short runs.",
    )
    lr: float | None = Field(
        None,
        gt=0,
        description="Adam's peak learning rate. By default the paper's, (d_model * warmup_steps) ^ -0.5.",
    )
    muon_lr: float = Field(0.01, gt=0, description="Muon's peak learning rate.")
    schedule: Literal["inverse-sqrt", "hold-decay"] = Field(
        "inverse-sqrt",
        description="After warm-up the rate falls as the paper's does, or holds and falls linearly to zero.",
    )
    warmup_steps: int = Field(
        4000, gt=0, description="Updates over which the rate rises linearly to its peak."
    )
    decay_fraction: float = Field(
        0.7, ge=0, le=1, description="The share of the run over which `hold-decay` falls."
    )
    adam_beta1: float = Field(0.9, ge=0, lt=1, description="The decay of Adam's first moment.")
    adam_beta2: float = Field(0.98, ge=0, lt=1, description="The decay of Adam's second moment.")
    adam_epsilon: float = Field(1e-9, gt=0, description="The term that keeps Adam's divisor above zero.")
    weight_decay: float = Field(
        0.0, ge=0, description="Decoupled weight decay, on the layers' matrices only."
    )
    clip_norm: float | None = Field(None, gt=0, description="Scale the gradient down to at most this norm.")

    log_every: int = Field(100, gt=0, description="Updates between lines of the log.")
    save_every: int = Field(1500, gt=0, description="Updates between checkpoints.")
    valid_every: int | None = Field(
        None, gt=0, description="Updates between validations, if not `save_every`."
    )
    valid_beam: int | None = Field(None, gt=0, description="The beam for validation, if not `search.beam`.")
    bleu_tokenize: str | None = Field(
        None, description="sacreBLEU's tokenizer for validation. By default it follows the target language."
    )
    select_by: Literal["bleu", "f1", "perplexity"] = Field(
        "bleu", description="What makes a validation the best. A parser has `f1`, and `lm` only `perplexity`."
    )
    patience: int | None = Field(None, gt=0, description="Stop after this many validations with no new best.")
    keep_checkpoints: int = Field(
        5, gt=0, description="How many of the newest checkpoints stay, beside the best."
    )
    average_last: int | None = Field(
        None,
        gt=0,
        description="Make the run's model the mean of this many last checkpoints, not the best one.",
    )

    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto",
        description="`auto` is fp32 on a CPU, and on a GPU bf16, or fp16 with loss scaling on older cards.",
    )
    micro_batch_tokens: int | None = Field(
        None,
        gt=0,
        description="The most tokens that a worker takes at once. By default it is found before step 1.",
    )
    compile: bool = Field(False, description="Fuse the position-wise blocks with torch.compile.")

    @model_validator(mode="after")
    def _options_take_effect(self) -> Self:
        if self.freeze_embeddings and not (self.embeddings or self.source_embeddings):
            raise ValueError("only embeddings that start from a file can be frozen. Set embeddings.")
        if self.bleu_tokenize and self.bleu_tokenize.lower().startswith(("spm", "spbleu", "flores")):
            raise ValueError(
                f"the tokenizer {self.bleu_tokenize} downloads a model, which a recipe may not ask."
            )
        if self.init_from and (self.embeddings or self.source_embeddings):
            raise ValueError("a model that starts from init_from has its embeddings. Unset embeddings.")
        return self


@dataclass(frozen=True)
class Recipe:
    data: DataSettings
    model: ModelConfig
    train: TrainSettings
    search: SearchSettings

    def dump(self) -> dict[str, dict[str, Any]]:
        unused = set(PrepareOptions.model_fields) if self.data.path else None
        return {
            "data": self.data.model_dump(exclude=unused, exclude_none=True),
            "model": self.model.dump(),
            "train": self.train.model_dump(),
            "search": self.search.model_dump(),
        }

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        sections = self.dump().items()
        return {f"{section}.{key}": value for section, values in sections for key, value in values.items()}


_SECTIONS = ("data", "model", "train", "search")


def find_recipe(name: str) -> Path:
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    shipped = shipped_recipes()
    if name not in shipped:
        raise InputError(f"{name!r} is neither a file nor a shipped recipe. {suggest(name, shipped)}")
    return shipped[name]


def load_recipe(path: Path, overrides: Sequence[str] = (), *, resolved: bool = False) -> Recipe:
    """A run's own recipe is `resolved`: it needs nothing from the model that it started from."""
    document = read_yaml(path)
    places = {key: f"{path}, line {line}: {key}" for key, line in document.lines.items()}
    if not isinstance(document.value, dict):
        raise InputError(f"{path} is not a recipe. It should have the sections {', '.join(_SECTIONS)}.")
    sections: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for section, values in document.value.items():
        if section not in sections:
            raise InputError(f"{places[section]}: there is no such section. {suggest(section, sections)}")
        if not isinstance(values, dict | None):
            raise InputError(f"{places[section]}: it should hold indented lines of `key: value`.")
        sections[section].update(values or {})

    for override in overrides:
        dotted, equals, text = override.partition("=")
        section, dot, key = dotted.partition(".")
        if not (equals and dot and section in sections):
            raise InputError(
                f"{override!r} is not an override. Write SECTION.KEY=VALUE, such as train.max_steps=100. "
                f"The sections are {', '.join(_SECTIONS)}."
            )
        # Only a list is read as YAML, so that a path may hold any character.
        value = parse_yaml(text, dotted).value if text.startswith("[") else text
        sections[section][key] = None if value in ("", "null", "~") else value
        places[dotted] = dotted

    def place_in(section: str) -> Callable[[str], str]:
        return lambda key: places.get(f"{section}.{key}", f"{path}: {section}.{key}".rstrip("."))

    data, model, train, search = (
        {key: value for key, value in values.items() if value is not None} for values in sections.values()
    )
    if "init_from" in train and not resolved:
        data, model, search = inherit(Path(str(train["init_from"])), data, model, search, place_in)
    task = _task_of(data, place_in("data")("task"))
    if "path" in data:
        data.pop("task", None)
    corpus = CORPORA.get(str(data.get("corpus")))
    usual = corpus.options if corpus else {} if "path" in data else task.defaults.get("data", {})
    return Recipe(
        DataSettings.parse({**usual, **data}, place_in("data")),
        ModelConfig.parse({**task.defaults.get("model", {}), **model}, place_in("model")),
        TrainSettings.parse({**task.defaults.get("train", {}), **train}, place_in("train")),
        SearchSettings.parse({**task.defaults.get("search", {}), **search}, place_in("search")),
    )


def _task_of(data: dict[str, Any], place: str) -> Task:
    """A prepared folder knows its own."""
    named, path = data.get("task"), Path(str(data.get("path")))
    if "path" in data and (path / formats.DATA.document).is_file():
        prepared = formats.DATA.read(path).get("options", {}).get("task", "translate")
        if named not in (None, prepared):
            raise InputError(f"{place}: {path} was prepared for the task {prepared}, not {named}.")
        named = prepared
    return find_task(str(named or "translate"), place)
