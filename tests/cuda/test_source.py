"""The CUDA back end with no GPU: on the stand-in for CuPy, and through NVIDIA's compiler."""

import ctypes
import importlib.util
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dsparse.kernels import cpu, cuda
from dsparse.kernels.cuda import launch

pytestmark = pytest.mark.cuda_source
HERE = Path(__file__).parent
CORE = ["construction", "elementwise", "grad", "indexing", "products", "reductions"]


def python(*args, **environment):
    command = [sys.executable, *map(str, args)]
    env = os.environ | environment
    done = subprocess.run(command, cwd=HERE.parents[1], env=env, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-20_000:]
    return done.stdout


def on_stand_in(*paths, **environment):
    if not shutil.which("g++"):
        pytest.skip("the stand-in for CuPy needs g++")
    report = python("-m", "pytest", "--stand-in", "-m", "gpu", "-q", *paths, **environment)
    return int(re.search(r"(\d+) passed", report)[1])


@pytest.fixture(scope="module")
def nvrtc():
    found = [path for root in sys.path for path in Path(root).glob("nvidia/*/lib/libnvrtc.so.*")]
    if not found:
        pytest.skip("this needs NVRTC: pip install nvidia-cuda-nvrtc")
    for builtins in found[0].parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins)
    return ctypes.CDLL(found[0])


def compile_for_gpu(nvrtc, source):
    """The compiler's status and messages, for the oldest cards that CUDA 13 supports."""
    options = [flag.encode() for flag in (*launch.OPTIONS, "-ftz=true", "-arch=sm_75")]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    flags = (ctypes.c_char_p * len(options))(*options)
    status = nvrtc.nvrtcCompileProgram(program, len(options), flags)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def test_kernels_are_right_on_the_host_and_compile_for_the_gpu(nvrtc, tmp_path):
    assert on_stand_in(HERE / "test_kernels.py", STAND_IN_SOURCES=str(tmp_path)) > 100
    kernels = [path.read_text().removeprefix(launch.PRELUDE) for path in tmp_path.iterdir()]
    written = "".join(path.read_text() for path in Path(cuda.__file__).parent.glob("*.py"))
    named = re.findall(
        r'(?:for_each|for_entries|sum_entries|_fold|mark_where)\(\s*"(\w+)"', written
    )
    assert len(named) > 15
    assert set(named) <= {re.search(r"KERNEL dsparse_(\w+)", code)[1] for code in kernels}
    renamed = [code.replace("KERNEL ", f"KERNEL k{i}_") for i, code in enumerate(kernels)]
    assert compile_for_gpu(nvrtc, launch.PRELUDE + "".join(renamed)) == (0, "")


def test_the_compiler_notices_a_mistake(nvrtc):
    status, log = compile_for_gpu(nvrtc, launch.PRELUDE + "KERNEL k(bool* x) { add_to(x, true); }")
    assert status and "add_to" in log


def test_arrays_and_clusters_on_the_stand_in():
    assert on_stand_in(HERE / "test_on_gpu.py") > 15


@pytest.mark.parametrize("subject", CORE)
def test_the_core_on_the_stand_in(subject):
    assert on_stand_in(f"tests/test_{subject}.py", HYPOTHESIS_PROFILE="brief") > 10


def test_both_devices_have_the_same_primitives():
    def primitives(module):
        return {
            name: len(inspect.signature(x).parameters) if callable(x) else None
            for name, x in vars(module).items()
            if not name.startswith("_") and not inspect.ismodule(x)
        }

    ours, theirs = primitives(cuda), primitives(cpu)
    assert ours.keys() == theirs.keys()
    assert {name for name in ours if ours[name] != theirs[name]} == {"empty"}  # has an option


def test_importing_and_cpu_work_never_start_cuda(tmp_path):
    (tmp_path / "cupy.py").write_text(
        "class ndarray: pass\ndef __getattr__(name): raise SystemExit(f'cupy.{name} was used')"
    )
    script = "import dsparse as ds, dsparse.kernels.cuda; print(ds.eye(3).sum().compute())"
    assert python("-c", script, PYTHONPATH=str(tmp_path)) == "3.0\n"


def test_with_no_gpu_the_error_says_what_to_install():
    script = """
import pytest, dsparse as ds
for ask in (
    lambda: ds.eye(2, device="cuda"),
    lambda: ds.eye(2).to_device("cuda"),
    lambda: ds.local_cluster(gpus="all"),
):
    with pytest.raises(RuntimeError, match=r"NVIDIA GPU.*pip install .*cuda13") as caught:
        ask()
    print(caught.type.__name__)
"""
    assert python("-c", script, CUDA_VISIBLE_DEVICES="").split() == ["NoGPUError"] * 3


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    if not importlib.util.find_spec("cupy"):
        pytest.skip("this needs CuPy, though no GPU")
    script = """
import inspect, operator, sys, cupy
from cupyx.scipy.sparse import csc_array, csr_array
for line in open(sys.argv[1]).read().splitlines()[1:]:
    path, *keywords = line.split()
    function = operator.attrgetter(path)(cupy)
    if path.startswith("ndarray."):
        assert all(word in function.__doc__.splitlines()[0] for word in keywords), line
    else:
        assert set(keywords) <= set(inspect.signature(function).parameters), line
print(*inspect.signature(csr_array._from_parts).parameters)
"""
    parameters = python("-c", script, HERE / "stand_in" / "cupy" / "signatures.txt").split()
    assert parameters[:5] == ["data", "indices", "indptr", "shape", "has_canonical_format"]
