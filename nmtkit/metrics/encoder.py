"""Running one of transformers' encoders on many sentences: each distinct one once, and sorted by length."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from nmtkit.engine.library import find_library
from nmtkit.errors import InputError, check_choice, is_out_of_memory
from nmtkit.metrics.engine_linear import use_engine
from nmtkit.nn.device import choose_device, choose_dtype
from nmtkit.scoring.base import normalize_for_scoring
from nmtkit.system.hardware import thread_count
from nmtkit.system.log import logger

Ids = tuple[int, ...]
Pooling = Callable[[Sequence[Tensor]], Tensor]
"""From one sentence's states in each layer, [tokens, width], to what is kept of it."""

_MAX_TOKENS = 512
_BATCH_TOKENS = {"cpu": 384, "cuda": 16_384}  # a CPU is fastest when a layer's states fit in its cache


class Settings(NamedTuple):
    precision: str
    device: str | None
    threads: int | None
    lowercase: bool

    def prepare(self, line: str) -> str:
        return normalize_for_scoring(line.lower() if self.lowercase else line)


@contextlib.contextmanager
def _loading(folder: Path) -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, LookupError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The encoder in {folder} cannot be loaded: {' '.join(str(error).split()):.300}"
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)


def read_config(folder: Path) -> Any:
    with _loading(folder):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
        raise InputError(
            f"{folder} is a {config.model_type} model, and a metric needs an encoder such as BERT."
        )
    return config


class Encoder:
    def __init__(
        self,
        folder: Path,
        config: Any,
        settings: Settings,
        *,
        fastest: str,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`fastest` is the precision that `auto` stands for on a CPU. `weights` replace the folder's own."""
        check_choice("precision", settings.precision, ("auto", "fp32", "int8", "bf16", "fp16"))
        self.device = choose_device(settings.device)
        self._threads = (settings.threads or thread_count()) if self.device.type == "cpu" else 1
        self._has_warned = False
        with _loading(folder):
            spacing = {"add_prefix_space": True} if config.model_type == "roberta" else {}
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False, **spacing
            )
            model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
                None if weights else folder,
                config=config,
                state_dict=weights,
                dtype=torch.float32,
                output_loading_info=True,
            )
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler")):
            raise InputError(f"The encoder lacks the weight {missing[0]}, so it does not fit {folder}.")
        model.pooler = None
        self._model = model.eval().requires_grad_(False)
        self.max_tokens = min(_MAX_TOKENS, self.tokenizer.model_max_length, config.max_position_embeddings)
        self.precision = self._set_precision(settings.precision, fastest)

    def _set_precision(self, wanted: str, fastest: str) -> str:
        library = find_library() if self.device.type == "cpu" else None
        if library and wanted in ("auto", "int8", "fp32"):
            is_int8 = "int8" in (wanted, fastest if wanted == "auto" else None)
            use_engine(self._model, library, "int8" if is_int8 else "fp32")
            return "int8" if is_int8 else "fp32"
        dtype = choose_dtype(wanted, self.device)
        if wanted == "auto" and dtype == torch.bfloat16:
            dtype = torch.float16  # it is as fast, and has three more bits
        self._model.to(self.device, dtype)
        return {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(dtype, "fp32")

    def tokenized(self, texts: Iterable[str], limit: int | None = None) -> dict[str, Ids]:
        """Each distinct text's ids, with the special tokens."""
        distinct = list(dict.fromkeys(texts))
        found = self.tokenizer(distinct, verbose=False)["input_ids"] if distinct else []
        return {text: self.shortened(ids, limit) for text, ids in zip(distinct, found, strict=True)}

    def shortened(self, ids: Sequence[int], limit: int | None = None, *, keeps_end: bool = True) -> Ids:
        limit = limit or self.max_tokens
        if len(ids) <= limit:
            return tuple(ids)
        if not self._has_warned:
            logger.warning(
                f"The metric reads only the first {limit} tokens of a segment, and some are longer."
            )
            self._has_warned = True
        return (*ids[: limit - 1], ids[-1]) if keeps_end else tuple(ids[:limit])

    def encode(self, sentences: Iterable[Ids], pool: Pooling) -> dict[Ids, Tensor]:
        batches: list[list[Ids]] = []
        for ids in sorted(set(sentences), key=lambda ids: (-len(ids), ids)):
            if not batches or (len(batches[-1]) + 1) * len(batches[-1][0]) > _BATCH_TOKENS[self.device.type]:
                batches.append([])
            batches[-1].append(ids)
        # Each thread takes whole batches, which wastes less than sharing every operation.
        before = torch.get_num_threads()
        threads = ThreadPoolExecutor(self._threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            results = threads.map(lambda batch: self._encode_batch(batch, pool), batches)
            return {
                ids: kept
                for batch, own in zip(batches, results, strict=True)
                for ids, kept in zip(batch, own, strict=True)
            }
        finally:
            threads.shutdown(cancel_futures=True)
            torch.set_num_threads(before)

    @torch.inference_mode()
    def _encode_batch(self, batch: Sequence[Ids], pool: Pooling) -> list[Tensor]:
        longest = len(batch[0])
        padding = self.tokenizer.pad_token_id or 0
        ids = torch.tensor([[*own, *[padding] * (longest - len(own))] for own in batch], device=self.device)
        mask = torch.arange(longest) < torch.tensor(list(map(len, batch)))[:, None]
        layers = self._model(
            ids, attention_mask=mask.to(self.device), output_hidden_states=True
        ).hidden_states
        return [pool([layer[row, : len(own)] for layer in layers]) for row, own in enumerate(batch)]
