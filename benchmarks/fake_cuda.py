"""CUDA with no GPU. Tensors on `cuda` have shapes and no values, and all that is done with them is watched.

It uses torch's internals, so it is tied to the version in constraints.txt.
"""

import contextlib
import ctypes
import functools
import os
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device("cuda", 0)
H100 = SimpleNamespace(
    name="H100",
    gcnArchName="H100",
    L2_cache_size=50 * 2**20,
    max_threads_per_block=1024,
    shared_memory_per_block=48 * 2**10,
    shared_memory_per_block_optin=227 * 2**10,
    major=9,
    minor=0,
    total_memory=80 * 2**30,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    warp_size=32,
)
_COPIES = (aten._to_copy, aten.copy_)
_ALLOCATIONS = (aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view)
_LOOKUPS = (aten.embedding, aten.index_select, aten.gather, aten.index)


def _tensors(*trees: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


class Watch(TorchDispatchMode):
    """It counts each operator on the GPU with its operands' bytes, and notes where the host would wait."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.waits: list[str] = []
        self.is_counting = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def reset(self) -> None:
        self.launches.clear()
        self.bytes.clear()
        self.waits.clear()

    def count(self, name: str, size: int) -> None:
        self.launches[name] += 1
        self.bytes[name] += size

    def read(self, tensor: torch.Tensor) -> list:
        """Stands in for `tolist`. Every value is 1, so no sentence of a search ever ends early."""
        self.waits.append("tolist")
        with unset_fake_temporarily():
            return torch.ones(tensor.shape, dtype=tensor.dtype).tolist()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors(args, kwargs)
        devices = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device)]
        on_host = [tensor for tensor in inputs if not isinstance(tensor, FakeTensor)]
        if len(on_host) == len(inputs) and all(device.type == "cpu" for device in devices):
            with unset_fake_temporarily():
                return function(*args, **kwargs)
        if function.namespace == "prim":
            return function(*args, **kwargs)

        with self:  # under inference mode, operators such as `to` and `linear` arrive whole
            if (result := function.decompose(*args, **kwargs)) is not NotImplemented:
                return result

        operator = function.overloadpacket
        if operator in _COPIES:
            names = [argument.name for argument in function._schema.arguments]
            is_blocking = not (dict(zip(names, args, strict=False)) | kwargs).get("non_blocking")
            if is_blocking and (on_host or any(device.type == "cpu" for device in devices)):
                self.waits.append("a blocking copy")
        elif any(tensor.dim() for tensor in on_host):
            raise RuntimeError(f"{function} is given tensors on both the CPU and the GPU")
        result = function(*args, **kwargs)  # it raises an error if it needs a value, as `item` does

        if self.is_counting and not (function.is_view or operator in _ALLOCATIONS):
            self.count(operator.__name__, _bytes_moved(function, args, kwargs, result))
        return result


def _bytes_moved(function, args, kwargs, result) -> int:
    """Each input is read once, and each output is written once."""
    outputs = _tensors(result)
    if function.overloadpacket in _LOOKUPS:  # only the chosen rows are read
        return 2 * outputs[0].nbytes
    read = _tensors(args, {name: value for name, value in kwargs.items() if name != "out"})
    if function.overloadpacket is aten._foreach_copy_:
        outputs = []  # they are among the arguments, and are not read
    elif function.overloadpacket is aten._fused_adamw_:
        outputs = _tensors(args[:4])
    return sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in read + outputs)


def _gru(x, state, weights, *options):
    """Stands in for cuDNN's GRU, which has no fake kernel. It has the same shapes, devices and weights."""
    from_input, from_state, input_bias, state_bias = weights
    gates = F.linear(x, from_input, input_bias) + F.linear(state[0], from_state, state_bias)[:, None]
    states = gates[:, :, : state.shape[2]].contiguous()
    return states, states[None, :, -1]


@functools.cache
def _shim() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cpp")
    root = Path(torch.__file__).parent
    library = source.parent / "__pycache__" / f"fake_cuda-{torch.__version__}.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        library.parent.mkdir(exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        flags = "-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{root}/lib", "-lc10", "-ltorch_cpu"
        subprocess.run(["c++", source, *flags, "-o", partial], check=True)
        partial.replace(library)
    # Autograd's first pass starts a thread for each GPU that it then sees.
    torch.ones((), requires_grad=True).backward()
    return ctypes.CDLL(str(library))


@contextlib.contextmanager
def fake_h100() -> Iterator[Watch]:
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "set_device": None,
        "_exchange_device": 0,
        "_maybe_exchange_device": 0,
        "manual_seed": None,
        "get_rng_state": torch.zeros(1),
        "set_rng_state": None,
        "is_bf16_supported": True,
        "get_device_properties": H100,
    }
    watch = Watch()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(FakeTensorMode, "avoid_device_init", True))
        _shim().pretend_cuda(True)
        stack.callback(_shim().pretend_cuda, False)
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(mock.patch("torch.backends.cuda.is_flash_attention_available", lambda: True))
        stack.enter_context(mock.patch.object(torch._VF, "gru", _gru, create=True))
        stack.enter_context(mock.patch.object(FakeTensor, "tolist", lambda tensor: watch.read(tensor)))
        yield stack.enter_context(watch)


def to_fake_gpu(module: torch.nn.Module, dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    """`module.to`, which cannot put a fake tensor in place of a real one."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, torch.nn.Parameter(weight.detach().to(DEVICE, dtype), weight.requires_grad))
        for name, buffer in list(part.named_buffers(recurse=False)):
            setattr(part, name, buffer.to(DEVICE))
    return module


def record_operations(step: Callable[[], None]) -> Callable[[], None]:
    """Stands in for capturing a CUDA graph, on any device. It takes the step, and returns a replay of it."""
    operations = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if function.namespace != "prim":
                assert _tensors(result), f"{function} reads a value on the host"
                operations.append((function, args, kwargs or {}, result))
            return result

    with Recording():
        step()

    def replay() -> None:
        renewed = {}  # for each tensor that the step made, the one that takes its place in this replay
        for function, args, kwargs, result in operations:
            args, kwargs = tree_map_only(torch.Tensor, lambda old: renewed.get(id(old), old), (args, kwargs))
            again = function(*args, **kwargs)
            renewed.update(zip(map(id, _tensors(result)), _tensors(again), strict=True))

    return replay
