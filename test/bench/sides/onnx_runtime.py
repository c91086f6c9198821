"""ONNX Runtime, with every graph optimisation, fixed sizes, and its operands bound once."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

import onnxruntime
from case import Array, Inputs, Job, Timing
from onnxruntime import InferenceSession

from sides.clock import aligned, time_calls


def start(model: Path | bytes, sizes: Mapping[str, int], threads: int) -> InferenceSession:
    """Loads a model. `sizes` are those of its dynamic axes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)
    return InferenceSession(model, options, ["CPUExecutionProvider"])


def bind(session: InferenceSession, inputs: Inputs) -> Callable[[], Array]:
    """A call of a model with one output, which always goes to the same array."""
    feed = {name: aligned(array) for name, array in inputs.items()}
    result = aligned(session.run(None, feed)[0])
    result.fill(0)
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)

    # The default keeps the inputs alive for as long as the call.
    def call(_inputs: Inputs = feed) -> Array:
        session.run_with_iobinding(binding)
        return result

    return call


def run(model: Path, sizes: Mapping[str, int], job: Job) -> Timing:
    began = time.perf_counter()
    session = start(model, sizes, job.threads)
    ready = time.perf_counter() - began
    call = bind(session, job.inputs)
    return Timing(time_calls(call), call(), f"ONNX Runtime {onnxruntime.__version__}", ready)
