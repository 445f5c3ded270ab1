import os
import sys
from functools import cache
from pathlib import Path

import dask
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=1500, derandomize=False
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=12)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
STAND_IN = Path(__file__).parent / "cuda" / "stand_in"
collect_ignore = [str(STAND_IN)]
collect_ignore_glob = ["*conftest.py"]  # they share a name, so --doctest-modules cannot import them
#: Tests that are not repeated on a GPU, and why.
HOST_ONLY = {
    "test_scaled_products_added_to_dense_and_sparse": "dask.array cannot add NumPy to CuPy",
    "test_the_same_blocks_give_the_same_bits": "a GPU adds in no fixed order",
    "test_a_lost_worker_changes_no_bit": "a GPU adds in no fixed order",
    "test_sigkill_at_random_moments": "its child process writes from the CPU",
    "test_map_blocks": "its functions need SciPy's operators",
    "test_map_blocks_with_dense_arguments": "its functions need SciPy's operators",
    "test_to_dask_array": "it asserts SciPy's types",
    "test_rows_in_order_need_no_shuffle_and_slices_read_one_span": "it counts tasks",
    "test_svds_of_low_rank_and_of_zeros": "dask.array cannot multiply CuPy by NumPy",
}


def pytest_addoption(parser):
    parser.addoption(
        "--stand-in",
        action="store_true",
        help="run the tests marked gpu on a stand-in for CuPy, which needs g++ and no GPU",
    )


def pytest_configure(config):
    if config.getoption("--stand-in", False):
        sys.path.insert(0, str(STAND_IN))
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        os.environ["STAND_IN_CACHE"] = str(config.cache.mkdir("stand_in"))


@cache
def _why_no_gpu():
    from dsparse.blocks import NoGPUError, module_for

    try:
        module_for("cuda")
    except NoGPUError as error:
        return str(error)


def pytest_generate_tests(metafunc):
    """With a GPU, every test runs on both devices. Without one, there is no second copy to skip."""
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    on_host = metafunc.function.__name__ in HOST_ONLY
    if not (on_host or marks & {"gpu", "cuda_source"} or _why_no_gpu()):
        devices = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
        metafunc.parametrize("default_device", devices, indirect=True)


@pytest.fixture(autouse=True)
def default_device(request):
    """Where the test's arrays are made, unless it says otherwise."""
    if request.node.get_closest_marker("gpu") and _why_no_gpu():
        pytest.skip(_why_no_gpu())
    device = getattr(request, "param", "cpu")
    with pytest.MonkeyPatch.context() as monkeypatch:
        if device == "cuda":
            from devices import default_to_gpu

            default_to_gpu(monkeypatch)
        yield device


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public sample files beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public sample files are not at {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture
def no_compute():
    """Fails the test if anything is computed."""

    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield
