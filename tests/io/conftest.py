import uuid
from typing import NamedTuple

import fsspec
import pytest


class Bucket(NamedTuple):
    #: ``s3://name``, an empty bucket.
    url: str
    #: What to pass as ``storage_options``.
    options: dict
    fs: fsspec.AbstractFileSystem


@pytest.fixture(scope="session")
def s3_options():
    """Options for an S3 server on loopback. All is explicit, so no default is ever looked up."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", "/dev/null")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
        server.start()
        yield {
            "key": "dummy",
            "secret": "dummy",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "eu-west-1"},
            "config_kwargs": {"proxies": {}},
        }
        server.stop()


@pytest.fixture
def s3(s3_options):
    """A new bucket: ``s3.url``, ``s3.options`` and ``s3.fs``."""
    fs, name = fsspec.filesystem("s3", **s3_options), f"bucket-{uuid.uuid4().hex}"
    fs.mkdir(name)
    return Bucket(f"s3://{name}", s3_options, fs)
