"""ONNX Runtime, with every graph optimisation and with its inputs and outputs bound once."""

import onnxruntime
from case import Inputs, Job, Timing

from sides.clock import time_calls


def run(model: str, feed: Inputs, job: Job) -> Timing:
    """Times a model with one output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(session.get_outputs()[0].name)
    seconds = time_calls(lambda: session.run_with_iobinding(binding))
    (result,) = binding.copy_outputs_to_cpu()
    return Timing(seconds, result, f"ONNX Runtime {onnxruntime.__version__}")
