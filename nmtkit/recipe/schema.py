"""The recipe's schema: every setting of a training run, each declared once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.data.options import Language, PrepareOptions
from nmtkit.errors import InputError, suggest
from nmtkit.languages import parse_pair
from nmtkit.models.registry import ModelConfig
from nmtkit.settings import Settings
from nmtkit.store.runs import RESULT_SCORES
from nmtkit.store.search_settings import SearchSettings
from nmtkit.tasks import TASKS

GENERATED_REHEARSAL = "generated"
"""The value of `train.rehearse` with which a run makes its own text."""

REVERSING_KEYS = ("both_directions", "back_translate")
"""The keys of `train` that also train the opposite direction."""

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_MetricName = Annotated[str, AfterValidator(str.lower)]


def _split_directions(value: object) -> object:
    if not isinstance(value, str | list):
        return value
    directions = [str(one).strip() for one in (value.split(",") if isinstance(value, str) else value)]
    for direction in directions:
        try:
            parse_pair(direction)
        except InputError:
            raise ValueError(f"expected two different languages, such as de-en, not {direction!r}.") from None
        if directions.count(direction) > 1:
            raise ValueError(f"{direction} is there twice.")
    return directions


def _name_paths(value: object) -> object:
    """Turn a list of NAME=PATH into a mapping. A path without a name is named after its file."""
    if not isinstance(value, str | list):
        return value
    paths = {}
    for entry in map(str, [value] if isinstance(value, str) else value):
        named = re.fullmatch(r"([\w-]+)=(.+)", entry)
        name, path = named.groups() if named else (Path(entry).name, entry)
        if name in paths:
            raise ValueError(f"two sets are named {name!r}. Write NAME=PATH.")
        paths[name] = path
    return paths


class DataSettings(PrepareOptions):
    corpus: str | None = Field(None, description="A named corpus. It is prepared under ./data on first use.")
    path: str | None = Field(None, description="A folder that `prepare` wrote.")
    train: Annotated[list[str] | None, _ONE_OR_MORE] = Field(
        None,
        min_length=1,
        description="Your own training text: a PATH or a list of them, prepared inside the run.",
    )
    valid: str | None = Field(None, description="Your own validation text.")
    test: str | None = Field(None, description="Your own test text.")
    source: Language | None = Field(
        None, description="The language to translate from. By default the data's first language."
    )
    target: Language | None = Field(None, description="The language to translate into.")
    directions: Annotated[list[str] | None, BeforeValidator(_split_directions)] = Field(
        None,
        min_length=1,
        description="Several directions for one model, such as [de-en, fr-en, en-de]. "
        "They take the place of `source` and `target`.",
    )
    temperature: float = Field(
        5.0,
        ge=1,
        description="With `directions`: each is sampled in proportion to its size ^ (1 / temperature). "
        "1 follows the sizes, and higher values even them out.",
    )
    valid_sets: Annotated[dict[str, str] | None, BeforeValidator(_name_paths)] = Field(
        None,
        description="More validation sets, such as [news=newstest2013, manual.tsv]. "
        "They are scored and logged, but do not choose the best checkpoint.",
    )
    weights: Annotated[list[Annotated[float, Field(ge=0, le=1000)]] | None, _ONE_OR_MORE] = Field(
        None,
        description="How many times an epoch uses each training corpus, in order, such as [1, 2.5].",
    )

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        given = [key for key in ("corpus", "path", "train") if getattr(self, key)]
        if len(given) != 1:
            extra = f" Unset one, such as with data.{given[0]}=null." if given else ""
            raise ValueError(f"give exactly one of corpus, path and train.{extra}")
        if self.corpus and self.corpus not in CORPORA:
            raise ValueError(f"there is no corpus named {self.corpus!r}. {suggest(self.corpus, CORPORA)}")
        if TASKS[self.task].sides:
            if self.corpus or self.source or self.target or self.directions:
                raise ValueError(
                    f"the task {self.task} takes no corpus, source, target or directions. Unset them."
                )
            if self.train and not self._has_validation:
                raise ValueError("your own files need valid or hold_out as well as train.")
        elif self.train and not self._has_languages:
            raise ValueError("your own files need source and target, or directions, as well as train.")
        elif self.train and not self._has_validation:
            raise ValueError("your own files need valid or hold_out_sample as well as train.")
        if not self.train and (self.valid or self.test):
            raise ValueError(f"valid and test go with train, not with {given[0]}.")
        if self.source and self.source == self.target:
            raise ValueError("source and target are the same language.")
        if self.path and (ignored := sorted(self.model_fields_set & PrepareOptions.model_fields.keys())):
            raise ValueError(f"{ignored[0]} has no effect on a folder that is already prepared. Unset it.")
        if self.weights is not None and not any(self.weights):
            raise ValueError("at least one weight has to be above 0.")
        if self.separate_vocabularies and len(self.wanted_directions) > 1:
            raise ValueError("several directions share one vocabulary. Unset separate_vocabularies.")
        return self

    @property
    def _has_validation(self) -> bool:
        return bool(self.valid or self.hold_out or self.hold_out_sample)

    @property
    def _has_languages(self) -> bool:
        return bool(self.directions or (self.source and self.target))

    @property
    def wanted_directions(self) -> Sequence[tuple[str | None, str | None]]:
        """The source and target of each direction. None leaves the choice to the data."""
        if self.directions:
            return list(map(parse_pair, self.directions))
        return [(self.source, self.target)]

    @property
    def options(self) -> PrepareOptions:
        return PrepareOptions(**self.model_dump(include=set(PrepareOptions.model_fields)))


class TrainSettings(Settings):
    auto: bool = Field(
        False, description="Choose the keys that are not set from the data, the device and `minutes`."
    )
    batch_tokens: int = Field(
        25_000, gt=0, description="Target tokens in each update, summed over all workers and without padding."
    )
    mix_lengths: bool = Field(
        False,
        description="Fill each update with pairs of any length, and not of one. "
        "Small batches then learn much faster.",
    )
    max_steps: int = Field(100_000, gt=0, description="Stop after this many updates.")
    epochs: int | None = Field(
        None,
        gt=0,
        description="Stop after this many passes over the training data, if that is before `max_steps`.",
    )
    minutes: float | None = Field(
        None,
        gt=0,
        le=10**7,
        description="Take about this long. The run measures its speed, and sets `max_steps` in its recipe.",
    )
    seed: int = Field(
        1, ge=0, lt=2**63, description="The random seed for the initial weights, the batches and dropout."
    )
    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="The probability mass that label smoothing spreads over the vocabulary."
    )
    subword_dropout: float = Field(
        0.0, ge=0, lt=1, description="The probability that a subword is split in two, anew in each epoch."
    )
    consistency: float = Field(
        0.0,
        ge=0,
        le=100,
        description="R-Drop: pass each batch twice, and add this weight times the KL divergence "
        "between the two predictions. An update takes twice as long.",
    )
    both_directions: int = Field(
        0, ge=0, description="For this many epochs at the start, half of the pairs are trained in reverse."
    )
    back_translate: str | None = Field(
        None,
        description="A file of text in the target language. The run first trains a reverse model, "
        "and adds that model's translations of the text to the training pairs.",
    )
    sampled_gradient: bool = Field(
        False,
        description="On a CPU, backpropagate an unbiased sample of the output layer's small gradients. "
        "That saves most of its work.",
    )

    init_from: str | None = Field(
        None,
        description="A model to fine-tune, by its path or its name on the hub. "
        "It gives the architecture, the weights and the vocabulary.",
    )
    freeze: Annotated[list[str] | None, _ONE_OR_MORE] = Field(
        None,
        description="Parts to keep fixed: `embeddings`, `encoder`, `decoder`, or layers such as `encoder.0`.",
    )
    lora_rank: int | None = Field(
        None,
        gt=0,
        description="With `init_from`: train only adapters of this rank, and merge them into the model.",
    )
    guard: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="With `init_from`: the starting weights' share of the final ones, against forgetting.",
    )
    rehearse: str | None = Field(
        None,
        description="With `init_from`: a file of general source text, or `generated` for the run's own. "
        "Against forgetting, a quarter of each update imitates the starting model on it.",
    )
    keep_better: bool = Field(
        False, description="With `init_from`: if training makes the model worse, keep the starting one."
    )
    teacher: Annotated[list[str] | None, _ONE_OR_MORE] = Field(
        None,
        description="A model with the same vocabulary, or a list of them, whose predictions are learned too.",
    )
    teacher_weight: float = Field(
        0.5, gt=0, le=1, description="The share of the loss that is against the teacher's predictions."
    )

    embeddings: str | None = Field(
        None, description="A GloVe or word2vec text file to initialize the embeddings from."
    )
    source_embeddings: str | None = Field(
        None, description="The same for the source embeddings, if the source has its own vocabulary."
    )
    rescale_embeddings: bool = Field(
        True, description="Scale the word vectors by one factor to match the model's random initialization."
    )
    freeze_embeddings: bool = Field(
        False, description="Do not train the embeddings that were initialized from a file."
    )

    optimizer: Literal["adam", "muon"] = Field(
        "adam",
        description="`muon` uses Muon for the layers' matrices and Adam for the rest. "
        "It does better in short runs.",
    )
    lr: float | None = Field(
        None,
        gt=0,
        description="Adam's peak learning rate. By default the paper's, (d_model * warmup_steps) ^ -0.5.",
    )
    relative_lr: bool = Field(
        False,
        description="Multiply Adam's rate for each weight by the root mean square that it starts with.",
    )
    muon_lr: float = Field(0.01, gt=0, description="Muon's peak learning rate.")
    muon_momentum: float = Field(
        0.95, ge=0, lt=1, description="Muon's momentum. Short runs do better with less."
    )
    schedule: Literal["inverse-sqrt", "hold-decay"] = Field(
        "inverse-sqrt",
        description="The learning rate after warm-up: `inverse-sqrt` decays as in the paper, "
        "and `hold-decay` stays at its peak and then falls linearly to zero.",
    )
    warmup_steps: int = Field(
        4000, gt=0, description="Updates over which the learning rate rises linearly to its peak."
    )
    decay_fraction: float = Field(
        0.7, ge=0, le=1, description="For `hold-decay`: the last fraction of the run, in which it decays."
    )
    adam_beta1: float = Field(0.9, ge=0, lt=1, description="The decay rate of Adam's first moment.")
    adam_beta2: float = Field(0.98, ge=0, lt=1, description="The decay rate of Adam's second moment.")
    adam_epsilon: float = Field(1e-9, gt=0, description="The epsilon added to Adam's denominator.")
    weight_decay: float = Field(
        0.0, ge=0, description="Decoupled weight decay, on the layers' matrices only."
    )
    clip_norm: float | None = Field(None, gt=0, description="Clip the gradient to this global norm.")

    log_every: int = Field(100, gt=0, description="Updates between lines of the log.")
    save_every: int = Field(1500, gt=0, description="Updates between checkpoints.")
    valid_every: int | None = Field(
        None, gt=0, description="Updates between validations. By default `save_every`."
    )
    valid_beam: int | None = Field(
        None, gt=0, description="The beam size for validation. By default `search.beam`."
    )
    valid_lines: int | None = Field(
        None, gt=0, description="Validate on only this many lines of each set, evenly spread over it."
    )
    bleu_tokenize: str | None = Field(
        None, description="sacreBLEU's tokenizer for validation. By default it follows the target language."
    )
    metrics: Annotated[list[_MetricName] | None, _ONE_OR_MORE] = Field(
        None, description="More metrics for validation, such as [chrf, comet], or those of another package."
    )
    metric_model: str | None = Field(
        None, description="The model of a neural metric among them, in place of its default."
    )
    select_by: _MetricName = Field(
        "bleu",
        description="The validation score that picks the best checkpoint: `perplexity`, or any metric. "
        "A parser uses `f1`, and a language model `perplexity`.",
    )
    tune_length_penalty: bool = Field(
        False, description="At the end, store the `search.length_penalty` that is best by `select_by`."
    )
    patience: int | None = Field(
        None, gt=0, description="Stop after this many validations without improvement."
    )
    min_gain: float = Field(
        0.0, ge=0, description="For `patience`: a score has to improve by more than this to count."
    )
    keep_checkpoints: int = Field(
        5, gt=0, description="How many of the newest checkpoints to keep, in addition to the best."
    )
    average_last: int | None = Field(
        None,
        gt=0,
        description="Make the final model the average of the last N checkpoints, instead of the best one.",
    )

    precision: Literal["auto", "fp32", "bf16", "fp16", "int16"] = Field(
        "auto",
        description="`auto` is the fastest that the device has: bf16, or else fp16 with loss scaling "
        "on a GPU, and int16 or fp32 on a CPU.",
    )
    micro_batch_tokens: int | None = Field(
        None,
        gt=0,
        description="The most tokens in one forward pass; gradients are accumulated over an update. "
        "By default it is chosen to fit in memory.",
    )
    compile: bool | Literal["auto"] = Field(
        False,
        description="Compile the layers and the loss with torch.compile. "
        "`auto` does so on GPUs from Ampere on.",
    )

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.freeze_embeddings and not (self.embeddings or self.source_embeddings):
            raise ValueError("only embeddings that start from a file can be frozen. Set embeddings.")
        if self.bleu_tokenize and self.bleu_tokenize.lower().startswith(("spm", "spbleu", "flores")):
            raise ValueError(
                f"the tokenizer {self.bleu_tokenize} downloads a model, which a recipe is not allowed to do."
            )
        if "spbleu" in self.extra_metrics:
            raise ValueError("spbleu downloads a model, which a recipe is not allowed to do.")
        for key in ("lora_rank", "guard", "rehearse", "keep_better"):
            if getattr(self, key) and not self.init_from:
                raise ValueError(f"{key} is for adapting a model. Name the model in init_from.")
        for key in REVERSING_KEYS:
            if getattr(self, key) and self.init_from:
                raise ValueError(f"{key} is for a new model, and not for one that starts from init_from.")
        if self.consistency and self.teacher:
            raise ValueError("consistency and teacher are two losses. Unset one.")
        if self.init_from and (self.embeddings or self.source_embeddings):
            raise ValueError("a model that starts from init_from has its embeddings. Unset embeddings.")
        return self

    @property
    def extra_metrics(self) -> list[str]:
        """Those that validation reports beside perplexity and the task's own metric."""
        names = dict.fromkeys([*(self.metrics or ()), self.select_by])
        return [name for name in names if name not in RESULT_SCORES]


@dataclass(frozen=True)
class Recipe:
    data: DataSettings
    model: ModelConfig
    train: TrainSettings
    search: SearchSettings
    has_default_length_ratio: bool = field(default=False, compare=False)
    """Whether `search.max_length_ratio` was filled in because no length limit was set or inherited."""

    def dump(self) -> dict[str, dict[str, Any]]:
        """The sections as plain values, which load as the same recipe."""
        unused = set(PrepareOptions.model_fields) if self.data.path else None
        # A None is written only where it turns off a default.
        data = {
            key: value
            for key, value in self.data.model_dump(exclude=unused).items()
            if value is not None or DataSettings.model_fields[key].default is not None
        }
        return {
            "data": data,
            "model": self.model.dump(),
            "train": self.train.model_dump(),
            "search": self.search.model_dump(),
        }

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        sections = self.dump().items()
        return {f"{section}.{key}": value for section, values in sections for key, value in values.items()}
