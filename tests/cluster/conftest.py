import logging

import pytest

import dsparse as ds


@pytest.fixture(scope="module")
def client():
    """Two worker processes of one thread."""
    with ds.local_cluster(2, threads_per_worker=1, silence_logs=logging.CRITICAL) as client:
        yield client
