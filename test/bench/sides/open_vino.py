"""OpenVINO in `f32`, tuned for latency, with fixed sizes and its inputs set once."""

import sys
import time
from pathlib import Path

from case import Job, Timing

from sides.clock import aligned, time_calls


def run(model: Path, job: Job) -> Timing:
    """Times a model with one output."""
    # OpenVINO reports its own import, unless this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        # Or it would use one thread where a virtual machine calls its two cores siblings.
        "ENABLE_HYPER_THREADING": True,
    }
    start = time.perf_counter()
    graph = core.read_model(model)
    graph.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    ready = time.perf_counter() - start

    feed = {name: aligned(array) for name, array in job.inputs.items()}
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    seconds = time_calls(lambda: request.infer(share_inputs=True, share_outputs=True))
    result = request.get_output_tensor().data.copy()
    return Timing(seconds, result, f"OpenVINO {openvino.get_version().split('-')[0]}", ready)
