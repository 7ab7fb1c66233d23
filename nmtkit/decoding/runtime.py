"""Where and how models run: in the C engine if it can run them, and otherwise in torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nmtkit.engine.backend import EngineBackend
from nmtkit.engine.library import find_library
from nmtkit.engine.model import EngineModel
from nmtkit.search.backend import Backend
from nmtkit.store.model import LoadedModel, loading
from nmtkit.store.specs import TransformerSpec
from nmtkit.system.hardware import is_surely_cpu, resume_garbage_collection
from nmtkit.system.log import logger

# In nats. docs/reference/speed.md says how they were chosen.
_USUAL_MARGIN = 1.3
_FAST_MARGIN = 0.7


@dataclass(frozen=True)
class Runtime:
    device: str | None = None
    precision: str | None = "fp32"
    """None leaves it to the models."""
    threads: int | None = None
    worker: int = 0
    """Of several processes, this one's number, which picks its GPU."""
    owns_process: bool = False
    """Whether settings of the whole process may be changed. A library has to leave them alone."""
    fast: bool = False
    """Whether fp32 gives way to int8 with a vocabulary shortlist or, on a GPU, to half precision."""

    def _takes_shortcuts(self, models: Sequence[LoadedModel]) -> bool:
        """Whether the engine runs in int8, with a shortlist."""
        is_allowed = self.precision is None and all(model.precision == "int8" for model in models)
        return self.fast or (is_allowed and self._is_cpu())

    def widest_margin(self, models: Sequence[LoadedModel]) -> float:
        """The beam margin of a search that the user has given none."""
        if self.fast:
            return _FAST_MARGIN
        return _USUAL_MARGIN if self._takes_shortcuts(models) else math.inf

    def backend(self, models: Sequence[LoadedModel]) -> Backend:
        if self.precision in (None, "fp32", "int8", "auto") and self._is_cpu():
            shortcuts = self._takes_shortcuts(models)
            int8 = shortcuts or self.precision == "int8"
            engine = engine_backend(models, int8=int8, shortlisted=shortcuts and len(models) == 1)
            if engine:
                if self.owns_process:
                    resume_garbage_collection()
                return engine
        return self._torch_backend(models)

    def check_workers(self, workers: int) -> None:
        """Refuse more worker processes than there are GPUs for."""
        if not is_surely_cpu(self.device):
            from nmtkit.nn.device import count_workers

            count_workers(workers, self.device)

    def _is_cpu(self) -> bool:
        if is_surely_cpu(self.device):
            return True
        from nmtkit.nn.device import choose_device

        return choose_device(self.device, self.worker).type == "cpu"

    def _torch_backend(self, models: Sequence[LoadedModel]) -> Backend:
        from nmtkit.models.backend import TorchBackend
        from nmtkit.nn.device import choose_device, tune_process

        if self.owns_process:
            tune_process(self.threads)
        if self.precision == "int8":
            logger.warning("int8 is for Transformers on a CPU, in the C engine. Falling back to fp32.")
        device = choose_device(self.device, self.worker)
        precision = self.precision or "fp32"
        may_be_half = self.fast and precision == "fp32" and device.type == "cuda"
        return TorchBackend.load(models, device, "auto" if may_be_half else precision)


def engine_backend(
    models: Sequence[LoadedModel], *, int8: bool = False, shortlisted: bool = False
) -> EngineBackend | None:
    """The models in the C engine. None if one is not a Transformer, or if the engine cannot be built."""
    specs = [model.spec for model in models if isinstance(model.spec, TransformerSpec)]
    library = find_library() if len(specs) == len(models) else None
    if library is None:
        return None
    members = []
    for model, spec in zip(models, specs, strict=True):
        with loading(model.folder):
            members.append(
                EngineModel(
                    library,
                    spec,
                    model.sizes,
                    model.weights,
                    int8=int8,
                    shortlisted=shortlisted,
                    checksum=model.weights_checksum,
                )
            )
    return EngineBackend(library, members)
