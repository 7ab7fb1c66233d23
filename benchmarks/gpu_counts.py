"""Counts the kernels and bytes of one update of Transformer base on an H100, with no GPU.

Eager code counts one kernel for each operator. Compiled code is lowered and fused for CUDA by the scheduler
of torch.compile, and counts one for each kernel that it would generate or call. Each operand counts once.
"""

import argparse
import contextlib
import functools
from collections.abc import Iterator
from unittest import mock

import torch
from fake_cuda import DEVICE, H100, Watch, fake_h100, to_fake_gpu
from gpu_speed import VOCABULARY, random_updates
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx, scheduler
from torch._inductor.debug import DebugContext
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.virtualized import V

from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.vocab import Sizes


def scheduled_kernels(graph: torch.fx.GraphModule, inputs: list, is_backward: bool) -> list[tuple[str, int]]:
    """The name and bytes of each kernel, at the sizes that the graph was compiled for."""
    fake_mode = compile_fx.detect_fake_mode(inputs)
    compile_fx.view_to_reshape(graph)
    compile_fx.fake_tensor_prop(graph, inputs)
    compile_fx.record_original_output_strides(graph)
    with V.set_fake_mode(fake_mode), DebugContext():
        compile_fx._recursive_post_grad_passes(graph, is_inference=False)
        lowering = GraphLowering(graph, inputs, shape_env=fake_mode.shape_env, is_backward=is_backward)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)
            lowering.init_wrapper_code()
            lowering._update_scheduler()
            return [kernel for node in lowering.scheduler.nodes for kernel in kernels_of(node)]


def kernels_of(node: scheduler.BaseSchedulerNode) -> list[tuple[str, int]]:
    if isinstance(node, scheduler.NopKernelSchedulerNode):
        return []
    size = node.get_read_write_buffers_sizes()
    if node.is_extern():
        if type(node.node).__name__ == "MultiOutput":  # it only names one result of a call
            return []
        return [(node.node.get_kernel_name().removesuffix(".default").rpartition(".")[2], size)]
    return [("generated", size)]


@contextlib.contextmanager
def counting_compiled_code(watch: Watch) -> Iterator[None]:
    def count_and_run(graph, inputs, is_backward=False, **_):
        original = torch.fx.GraphModule(graph, graph.graph.__deepcopy__())
        kernels = scheduled_kernels(graph, inputs, is_backward)

        def run(*arguments):
            for name, size in kernels:
                watch.count(name, size)
            with mock.patch.object(watch, "is_counting", False):
                return original(*arguments)

        return make_boxed_func(run)

    with_counting = functools.partial(compile_fx.compile_fx, inner_compile=count_and_run)
    properties = DeviceProperties("cuda", 0, H100.multi_processor_count, 90, 9, 65536, 2048, 1024, 32)
    # Padding products and folding constants would both run kernels while compiling.
    with (
        mock.patch.object(DeviceProperties, "create", lambda device: properties),
        mock.patch.object(compile_fx, "compile_fx", with_counting),
        mock.patch.object(scheduler, "has_triton", lambda: True),
        torch._inductor.config.patch(
            force_disable_caches=True, shape_padding=False, joint_graph_constant_folding=False
        ),
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="count with train.compile=false")
    compiled = not parser.parse_args().eager

    # The update whose sources and targets are closest to 25,000 tokens each.
    batches = (Batch.of(*zip(*update, strict=True)) for update in random_updates(8, 25_000))
    batch = min(batches, key=lambda batch: abs(len(batch.source.tokens) - len(batch.labels)))
    model = ModelConfig.parse({"arch": "transformer-base"}).build(Sizes(VOCABULARY))
    with fake_h100() as watch, counting_compiled_code(watch):
        schedule = Schedule(TrainSettings(compile=compiled), 512, 1000)
        learner = Learner(to_fake_gpu(model), schedule, Precision(torch.bfloat16), World(Placement(), DEVICE))
        for step in (1, 2):
            watch.reset()
            learner.update([batch], len(batch.labels), step)

    print(f"{len(batch.source.tokens):,} source tokens and {len(batch.labels):,} target tokens")
    for name, size in watch.bytes.most_common():
        print(f"{name:36}{watch.launches[name]:6,}{size / 1e9:8.2f} GB")
    print(f"{'all':36}{watch.launches.total():6,}{watch.bytes.total() / 1e9:8.2f} GB")
    print(f"waits for the GPU: {len(watch.waits)}")


if __name__ == "__main__":
    main()
