"""The settings and weights of a fairseq checkpoint, of any version, under the names that BART gives them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from nmtkit.convert.families import Bart
from nmtkit.errors import InputError
from nmtkit.store.weights import Array

# What fairseq pickles beside the tensors. None of it is imported or called.
_USUAL_NAMES = re.compile(
    r"argparse\.Namespace|(fairseq|omegaconf|numpy)\.[\w.]+|collections\.\w+|typing\.\w+|pathlib\.\w*Path"
    r"|(builtins|__builtin__)\.(dict|list|tuple|set|frozenset|int|long|float|str|unicode|bool|bytes|object|slice)"
    r"|copy_?reg\._reconstructor|_codecs\.encode|torch\.(device|Size|b?float\d+)"
)
_WITHOUT_WEIGHTS = (".version", "._float_tensor")
_UNSUPPORTED = ("no_token_positional_embeddings", "no_cross_attention", "cross_self_attention")
_OLD_NORMS = {
    "encoder": ("self_attn_layer_norm", "final_layer_norm"),
    "decoder": ("self_attn_layer_norm", "encoder_attn_layer_norm", "final_layer_norm"),
}
_KNOWN_WEIGHT = re.compile(
    r"lm_head\.weight|(en|de)coder\.(embed_tokens|embed_positions|layer_norm|layernorm_embedding|layers\.\d+\."
    r"((self|encoder)_attn(\.(q|k|v|out)_proj|_layer_norm)|fc[12]|final_layer_norm))\.(weight|bias)"
)


class Fairseq(Bart):
    """BART was trained in fairseq, and has kept its weights' names."""

    structure: ClassVar[Mapping[str, Any]] = {}
    sinusoid_shift = 1

    activation_function: Literal["relu", "swish", "gelu", "gelu_new"] = "relu"
    normalize_before: bool = False
    layernorm_embedding: bool = False
    dropout: float = Field(0.1, ge=0, lt=1)

    def settings(self) -> dict[str, Any]:
        norm = "pre" if self.normalize_before else "post"
        return super().settings() | {"norm": norm, "embedding_norm": self.layernorm_embedding}


class FairseqCheckpoint:
    def __init__(self, path: Path) -> None:
        from nmtkit.models.pickled import read_checkpoint
        from nmtkit.models.weights import to_array

        self.path = path
        content = read_checkpoint(path, self._check_name)
        tensors = content.get("model")
        sections = _plain(content.get("cfg"))
        self.arguments = _flattened(content.get("args"))
        for name in ("task", "model") if isinstance(sections, dict) else ():
            self.arguments |= _flattened(sections.get(name))
        if not (self.arguments and isinstance(tensors, dict)):
            raise InputError(
                f"{path} is not a fairseq checkpoint: it lacks `model`, or both `cfg` and `args`."
            )
        self._require_transformer()
        try:
            arrays = {
                name: to_array(tensor)
                for name, tensor in tensors.items()
                if not name.endswith(_WITHOUT_WEIGHTS)
            }
            self.weights = _with_current_names(arrays)
        except (AttributeError, ValueError, IndexError, TypeError):
            raise InputError(f"{path} is damaged: its model holds other things than weights.") from None
        if unknown := [name for name in self.weights if not _KNOWN_WEIGHT.fullmatch(name)]:
            raise InputError(
                f"{path} has weights that fairseq's plain Transformer lacks, such as {unknown[0]:.80}."
            )

    def _check_name(self, name: str) -> None:
        if not _USUAL_NAMES.fullmatch(name):
            raise InputError(
                f"{self.path} is refused: its pickle calls {name!r:.80}, which fairseq never saves. "
                "Loading it elsewhere could run code. Nothing in it has been run."
            )

    def _require_transformer(self) -> None:
        arch = str(self.arguments.get("arch") or self.arguments.get("_name"))
        if not arch.startswith("transformer") or arch.startswith("transformer_lm"):
            raise InputError(
                f"{self.path} has the architecture {arch!r:.60}. Only `transformer` and its sizes are read."
            )
        if unsupported := [name for name in _UNSUPPORTED if self.arguments.get(name)]:
            raise InputError(
                f"{self.path} was trained with --{unsupported[0].replace('_', '-')}, which nmtkit lacks."
            )

    def shape_of(self, name: str) -> tuple[int, ...]:
        if name not in self.weights or self.weights[name].ndim != 2:
            raise InputError(f"{self.path} is not a whole Transformer: it lacks the matrix {name}.")
        return self.weights[name].shape

    def family(self) -> Fairseq:
        """Sizes come from the weights, since an old checkpoint's arguments may leave some out."""
        arguments = self.arguments
        vocab_size, d_model = self.shape_of("decoder.embed_tokens.weight")
        for what in ("normalize_before", "learned_pos"):
            if bool(arguments.get(f"encoder_{what}")) != bool(arguments.get(f"decoder_{what}")):
                raise InputError(f"{self.path}: encoder_{what} and decoder_{what} differ. Ours share one.")
        activation = str(arguments.get("activation_fn") or "relu")
        limits = [arguments.get(f"max_{side}_positions") or 1024 for side in ("source", "target")]
        config = {
            "model_type": "fairseq",
            "vocab_size": vocab_size,
            "d_model": d_model,
            "tie_word_embeddings": False,  # the weights themselves tell
            "activation_function": {"gelu_accurate": "gelu_new", "gelu_fast": "gelu_new"}.get(
                activation, activation
            ),
            "dropout": arguments.get("dropout", 0.1),
            "scale_embedding": not arguments.get("no_scale_embedding"),
            "max_position_embeddings": min(*limits, 4096)
            if all(type(one) is int for one in limits)
            else None,
            "normalize_before": bool(arguments.get("encoder_normalize_before")),
            "layernorm_embedding": "encoder.layernorm_embedding.weight" in self.weights,
        }
        for stack in ("encoder", "decoder"):
            layers = {name.split(".")[2] for name in self.weights if name.startswith(f"{stack}.layers.")}
            config[f"{stack}_layers"] = len(layers)
            config[f"{stack}_attention_heads"] = arguments.get(f"{stack}_attention_heads")
            config[f"{stack}_ffn_dim"] = self.shape_of(f"{stack}.layers.0.fc1.weight")[0]
        return Fairseq.parse(config, lambda key: f"{self.path}: {key}")


def _plain(value: Any) -> Any:
    """OmegaConf keeps a section's items in `_content`, and a value in `_val`."""
    return value.get("_content", value.get("_val", value)) if isinstance(value, dict) else value


def _flattened(section: Any) -> dict[str, Any]:
    """Hydra's `encoder: {layers: 6}` becomes `encoder_layers`, as on the command line."""
    section = _plain(section)
    values = {key: _plain(value) for key, value in section.items()} if isinstance(section, dict) else {}
    for stack in ("encoder", "decoder"):
        if isinstance(nested := values.get(stack), dict):
            values |= {f"{stack}_{key}": _plain(value) for key, value in nested.items()}
    return values


def _with_current_names(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Before version 0.9, Q, K and V were one matrix, and the norms had numbers."""
    renamed = {}
    for name, weight in weights.items():
        if fused := re.fullmatch(r"(.+)\.in_proj_(weight|bias)", name):
            for letter, part in zip("qkv", np.split(weight, 3), strict=True):
                renamed[f"{fused[1]}.{letter}_proj.{fused[2]}"] = part
        elif norm := re.fullmatch(r"((\w+)\.layers\.\d+)\.layer_norms\.(\d)\.(\w+)", name):
            renamed[f"{norm[1]}.{_OLD_NORMS.get(norm[2], ())[int(norm[3])]}.{norm[4]}"] = weight
        elif name in ("decoder.output_projection.weight", "decoder.embed_out"):
            renamed["lm_head.weight"] = weight
        else:
            renamed[name] = weight
    return renamed
