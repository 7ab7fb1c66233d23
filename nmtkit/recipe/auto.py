"""The rules of `train.auto`, which choose a recipe's unset keys from the data, the device and the time."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from nmtkit.data.dataset.mixture import real_pairs_weight
from nmtkit.data.dataset.subword_dropout import SPLITTABLE_KINDS
from nmtkit.data.prepare.new_characters import unknown_share
from nmtkit.recipe.schema import GENERATED_REHEARSAL, Recipe, TrainSettings
from nmtkit.recipe.text_size import TextSize
from nmtkit.store.model import LoadedModel
from nmtkit.store.weights import shapes_of

Choices = dict[str, Any]
"""Values by dotted key."""

DEFAULT_MINUTES = 20
# With back-translation: the shares of the time for the reverse model, and at most for its translating.
REVERSE_SHARE = 0.35
SAMPLING_SHARE = 0.15
_MOST_EPOCHS = 200
_MANY_EPOCHS = 15  # from here on, a model would learn its text by heart
_MOST_PARAMETERS_PER_TOKEN = 8
_OVERHEAD = 400_000  # a token's work outside the matrix products takes as long as this many parameters
_MOST_EPOCHS_TO_ADAPT = 6
_ADAPTING_RATE = 3e-3  # it is relative to each weight's size
_LORA_RATE = 1e-2
_GUARD = 0.2
_MOST_UNKNOWN_TO_FREEZE = 0.005  # the share of the text's characters that the vocabulary may lack


class Size(NamedTuple):
    encoder_layers: int
    decoder_layers: int
    d_model: int
    d_ff: int

    @property
    def parameters(self) -> int:
        """Those of the layers' matrices."""
        attention = 4 * self.d_model**2
        layer = attention + 2 * self.d_model * self.d_ff
        return self.encoder_layers * layer + self.decoder_layers * (layer + attention)

    def work(self, vocabulary: int) -> float:
        """How many parameters would take as long. Sampling its gradient halves the output layer's share."""
        return self.parameters + vocabulary * self.d_model / 2

    @property
    def tokens_needed(self) -> float:
        """With fewer training tokens than this, the next smaller size does better in the same time."""
        return self.parameters * min(20, 3 * math.sqrt(self.parameters / 1e6))


# A deep encoder with a shallow decoder is as good as the reverse, and translates faster.
_SIZES = (
    Size(2, 1, 64, 256),
    Size(2, 2, 96, 384),
    Size(3, 2, 128, 512),
    Size(4, 2, 160, 640),
    Size(4, 2, 192, 768),
    Size(5, 3, 256, 1024),
    Size(6, 3, 384, 1536),
    Size(6, 6, 512, 2048),
    Size(6, 6, 1024, 4096),
)

_PRESETS = {
    "transformer-tiny": 192,
    "transformer-small": 384,
    "transformer-base": 768,
    "transformer-big": math.inf,
}


class Budget(NamedTuple):
    """What limits the length of a run."""

    flops: float
    """The floating-point operations that the time allows."""
    most_tokens: float
    """The target tokens that the limits on steps and epochs allow."""

    def tokens(self, parameters: float) -> float:
        """The target tokens that a model gets to see. A token takes 6 operations for each parameter."""
        return min(self.flops / (6 * (parameters + _OVERHEAD)), self.most_tokens)


def budget(
    recipe: Recipe, written: Mapping[str, Any], epoch_tokens: float, flops_per_second: float, most_epochs: int
) -> Budget:
    settings = recipe.train
    batch_tokens = settings.batch_tokens if "train.batch_tokens" in written else 4096
    most_tokens = min(settings.max_steps * batch_tokens, (settings.epochs or most_epochs) * epoch_tokens)
    return Budget(60 * (settings.minutes or math.inf) * flops_per_second, most_tokens)


def choose_before_measuring(written: Mapping[str, Any]) -> Choices:
    """What makes the recipe complete enough for its text to be found."""
    choices: Choices = {}
    if not any(written.get(f"train.{key}") for key in ("minutes", "max_steps", "epochs")):
        choices["train.minutes"] = DEFAULT_MINUTES
    if written.get("data.train") and not (written.get("data.valid") or written.get("data.hold_out")):
        choices["data.hold_out_sample"] = 1  # the number is chosen later
    return choices


def choose_held_out(recipe: Recipe, text: TextSize) -> Choices:
    if not recipe.data.hold_out_sample:
        return {}
    return {"data.hold_out_sample": round(_clip(text.fewest_pairs / 40, 1, 1000))}


def choose_for_new_model(
    recipe: Recipe, written: Mapping[str, Any], text: TextSize, flops_per_second: float
) -> Choices:
    """`recipe` has the keys that the user has `written`, and defaults for the others. Written ones win."""
    choices = choose_held_out(recipe, text)
    if recipe.train.back_translate:
        flops_per_second *= 1 - REVERSE_SHARE - SAMPLING_SHARE
    vocabulary = text.vocabulary or recipe.data.vocab_size
    if not (text.vocabulary or recipe.data.vocab_from or "data.vocab_size" in written):
        vocabulary = _vocabulary_size(text, 1)
        if _plan(recipe, written, text, flops_per_second, vocabulary).epochs >= _MANY_EPOCHS:
            vocabulary = _vocabulary_size(text, 1 / 2)
        choices["data.vocab_size"] = vocabulary
    plan = _plan(recipe, written, text, flops_per_second, vocabulary)

    if "model.arch" not in written:
        choices |= _model(plan.size, recipe, written)
    choices |= _regularization(plan, recipe, text)
    if plan.epochs >= _MOST_EPOCHS and "train.max_steps" not in written:
        choices["train.epochs"] = _MOST_EPOCHS
    choices |= _optimization(plan)
    choices["search.length_penalty"] = 1.4
    choices["train.tune_length_penalty"] = "search.length_penalty" not in written
    return choices | choose_intervals(recipe, written, plan.tokens, choices["train.batch_tokens"])


class _Plan(NamedTuple):
    size: Size
    tokens: float
    """The target tokens of the whole run."""
    epoch_tokens: float

    @property
    def epochs(self) -> float:
        return self.tokens / self.epoch_tokens


def _plan(
    recipe: Recipe, written: Mapping[str, Any], text: TextSize, flops_per_second: float, vocabulary: int
) -> _Plan:
    epoch_tokens = text.target_tokens or max(1, text.target_bytes / _bytes_per_token(vocabulary))
    epoch_tokens *= real_pairs_weight(1, text.monolingual_ratio) + text.monolingual_ratio
    limits = budget(recipe, written, epoch_tokens, flops_per_second, _MOST_EPOCHS)
    written_sizes = {
        key: value
        for key, value in recipe.model.dump().items()
        if key in Size._fields and ("model.arch" in written or f"model.{key}" in written)
    }
    size = _largest_size(limits, vocabulary, epoch_tokens)._replace(**written_sizes)
    return _Plan(size, limits.tokens(size.work(vocabulary)), epoch_tokens)


def _regularization(plan: _Plan, recipe: Recipe, text: TextSize) -> Choices:
    choices: Choices = {"train.weight_decay": 0.02 if plan.epochs < _MANY_EPOCHS else 0.05}
    if "dropout" in recipe.model.dump():
        choices["model.dropout"] = _dropout(plan.epochs)
    if plan.epochs < _MANY_EPOCHS or text.vocabulary:  # prepared data may have any kind of vocabulary
        return choices
    data = recipe.data
    if data.subwords in SPLITTABLE_KINDS:
        choices["train.subword_dropout"] = 0.1
    if len(data.wanted_directions) == 1 and not (data.separate_vocabularies or data.vocab_from):
        choices["train.both_directions"] = round(plan.epochs / 6)
    return choices


def _optimization(plan: _Plan) -> Choices:
    """A short run and a narrow model take higher rates."""
    narrowness = min(1, 128 / plan.size.d_model)
    shortness = min(1, 3e6 / plan.tokens) ** 0.25
    batch_tokens = min(2048 * (plan.tokens / 2.5e6) ** (1 / 3), plan.epoch_tokens / 10)
    return {
        "train.lr": _two_digits(0.012 * narrowness * max(0.67, shortness)),
        "train.muon_lr": _two_digits(math.sqrt(narrowness) * max(0.01, 0.035 * shortness)),
        "train.muon_momentum": 0.9,
        "train.batch_tokens": 256 * max(1, round(batch_tokens / 256)),
        "train.mix_lengths": True,
        "train.sampled_gradient": True,
    }


def choose_for_adapting(
    recipe: Recipe, written: Mapping[str, Any], text: TextSize, flops_per_second: float, base: LoadedModel
) -> Choices:
    """As `choose_for_new_model`, for a run that starts from `base`."""
    settings = recipe.train
    epoch_tokens = text.target_tokens or max(1, text.target_bytes / _bytes_per_token(32_000))
    limits = budget(recipe, written, epoch_tokens, flops_per_second, _MOST_EPOCHS_TO_ADAPT)
    tokens = limits.tokens(_work_in_parameters(base, settings))
    choices: Choices = {"train.epochs": _MOST_EPOCHS_TO_ADAPT} if "train.max_steps" not in written else {}
    if not recipe.data.path:
        choices["data.add_characters"] = True
    # Adam moves the embeddings of words that the text lacks as fast as any, so the model would unlearn them.
    if not settings.lora_rank and unknown_share(base.vocabulary, text.alphabet) <= _MOST_UNKNOWN_TO_FREEZE:
        choices["train.freeze"] = "embeddings"
    choices["model.dropout"] = 0.0 if tokens < 2 * epoch_tokens else 0.1
    choices["train.lr"] = _LORA_RATE if settings.lora_rank else _ADAPTING_RATE
    choices["train.rehearse"] = GENERATED_REHEARSAL
    choices["train.guard"] = _GUARD

    # Validating on this many lines takes about a twentieth of the time.
    lines = _round_count(_clip(tokens / epoch_tokens * text.pairs / 50, 100, 3000))
    choices["train.valid_lines"] = lines
    if recipe.data.hold_out_sample:
        choices["data.hold_out_sample"] = round(_clip(text.fewest_pairs / 10, 1, min(1000, lines)))

    batch_tokens = min(512 * (tokens / 3e5) ** 0.5, epoch_tokens / 10)
    choices["train.batch_tokens"] = 128 * max(1, round(batch_tokens / 128))
    return choices | choose_intervals(recipe, written, tokens, choices["train.batch_tokens"])


def _work_in_parameters(base: LoadedModel, settings: TrainSettings) -> float:
    """How many trained parameters would take as long as `base` does.

    A third of the work is the forward pass, a third the backward pass, and a third the weights' gradients.
    """
    sizes = {name: math.prod(shape) for name, shape in shapes_of(base.weights).items()}
    parameters = sum(sizes.values())
    if settings.lora_rank:
        return parameters * 2 / 3
    frozen = set(settings.freeze or ())
    if "encoder" in frozen and frozen & {"embeddings", "source_embedding"}:  # it then only runs forward
        encoder = sum(size for name, size in sizes.items() if name.startswith("encoder."))
        return parameters - encoder * 2 / 3 - sizes.get("source_embedding.weight", 0)
    return parameters


def choose_intervals(recipe: Recipe, written: Mapping[str, Any], tokens: float, batch_tokens: int) -> Choices:
    """The warm-up, and how often to log and to save, for a run of about this many target tokens."""
    settings = recipe.train
    if "train.batch_tokens" in written:
        batch_tokens = settings.batch_tokens
    steps = min(tokens / batch_tokens, settings.max_steps)
    checkpoints = max(3, (settings.minutes or 0) / 10)
    return {
        "train.warmup_steps": _round_count(min(steps / 10, max(100, steps / 50))),
        "train.log_every": _round_count(steps / checkpoints / 8),
        "train.save_every": _round_count(steps / checkpoints),
    }


def _vocabulary_size(text: TextSize, share: float) -> int:
    """A small corpus needs a small vocabulary, so that each subword is seen often."""
    by_text = _clip(3 * share * math.sqrt(text.target_bytes), 1000, 32_000)
    size = max(by_text, 1.5 * len(text.alphabet) + 500)
    return 500 * round(size / 500)


def _bytes_per_token(vocabulary: int) -> float:
    return _clip(0.55 * math.log2(vocabulary) - 2.6, 2, 5)


def _largest_size(limits: Budget, vocabulary: int, epoch_tokens: float) -> Size:
    """The largest size that the time can train, and that the data can keep from learning by heart."""
    fitting = [
        size
        for size in _SIZES
        if limits.tokens(size.work(vocabulary)) >= size.tokens_needed
        and size.parameters <= _MOST_PARAMETERS_PER_TOKEN * epoch_tokens
    ]
    return fitting[-1] if fitting else _SIZES[0]


def _model(size: Size, recipe: Recipe, written: Mapping[str, Any]) -> Choices:
    d_model = recipe.model.dump()["d_model"] if "model.d_model" in written else size.d_model
    head_size = 32 if d_model <= 256 else 64
    heads = d_model // head_size if d_model % head_size == 0 else 1
    preset = next(name for name, widest in _PRESETS.items() if d_model <= widest)
    values = (
        {"arch": preset}
        | size._asdict()
        | {"d_ff": 4 * d_model, "heads": heads, "norm": "pre", "positions": "rotary"}
    )
    return {f"model.{key}": value for key, value in values.items()}


def _dropout(epochs: float) -> float:
    for fewer_than, dropout in ((4, 0.0), (_MANY_EPOCHS, 0.1), (60, 0.2)):
        if epochs < fewer_than:
            return dropout
    return 0.3


def _clip(value: float, lowest: float, highest: float) -> float:
    return max(lowest, min(value, highest))


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def _round_count(steps: float) -> int:
    return max(1, round(_two_digits(steps)))
