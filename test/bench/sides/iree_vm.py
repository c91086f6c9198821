"""IREE for this CPU, with data tiling, fixed sizes, and the inputs on the device."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from case import Job, Timing

from sides.clock import time_calls

FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-data-tiling",
]
# Its importer lacks the earlier versions of many ops.
OLDEST_OPSET = 17


def write_specialised(model: Path, sizes: Mapping[str, int], copy: Path) -> None:
    import onnx
    from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

    proto = onnx.load(model)
    proto.graph.name = "main"
    for axis, size in sizes.items():
        make_dim_param_fixed(proto.graph, axis, size)
    if proto.opset_import[0].version < OLDEST_OPSET:
        proto = onnx.version_converter.convert_version(proto, OLDEST_OPSET)
    onnx.save(proto, copy)


def compile_module(source: Path) -> tuple[bytes, float]:
    """The module, and the seconds that the attempt which succeeded took."""
    from iree import compiler

    def attempt(*flags: str) -> tuple[bytes, float]:
        start = time.perf_counter()
        binary = compiler.compile_file(str(source), extra_args=[*FLAGS, *flags])
        return binary, time.perf_counter() - start

    try:
        return attempt("--iree-opt-level=O3")
    except compiler.CompilerToolError:
        # From O2 up, it fuses the n-body kernel into vectors that it then rejects as too large.
        print("note: IREE failed at O3, and runs at its default level", file=sys.stderr)
        return attempt()


def run(model: Path, sizes: Mapping[str, int], job: Job) -> Timing:
    """Times a model with one output. `sizes` are those of its dynamic axes."""
    from iree import runtime

    runtime.flags.parse_flags(f"--task_topology_group_count={job.threads}")
    config = runtime.Config("local-task" if job.threads > 1 else "local-sync")
    with tempfile.TemporaryDirectory() as folder:
        write_specialised(model, sizes, copy := Path(folder, "model.onnx"))
        start = time.perf_counter()
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
        subprocess.run([*importer, str(copy), "-o", f"{folder}/model.mlir"], check=True)
        importing = time.perf_counter() - start
        binary, compiling = compile_module(Path(folder, "model.mlir"))
    start = time.perf_counter()
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary)
    main = runtime.load_vm_module(module, config).main
    ready = importing + compiling + time.perf_counter() - start

    inputs = [runtime.asdevicearray(config.device, array) for array in job.inputs.values()]
    seconds = time_calls(lambda: main(*inputs))
    result = main(*inputs).to_host().copy()
    return Timing(seconds, result, f"IREE {version('iree-base-compiler')}", ready)
