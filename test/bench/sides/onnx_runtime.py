"""ONNX Runtime, with every graph optimisation, fixed sizes, and its operands bound once."""

import time
from collections.abc import Mapping
from pathlib import Path

import onnxruntime
from case import Job, Timing

from sides.clock import aligned, time_calls


def run(model: Path, sizes: Mapping[str, int], job: Job) -> Timing:
    """Times a model with one output. `sizes` are those of its dynamic axes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    ready = time.perf_counter() - start

    feed = {name: aligned(array) for name, array in job.inputs.items()}
    result = aligned(session.run(None, feed)[0])
    result.fill(0)
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    seconds = time_calls(lambda: session.run_with_iobinding(binding))
    return Timing(seconds, result, f"ONNX Runtime {onnxruntime.__version__}", ready)
