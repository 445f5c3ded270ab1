"""TLS credentials for one job, as a Dask configuration file."""

import json
import os

from distributed.security import Security

from dsparse.errors import require


def write_credentials(path: str | os.PathLike[str]) -> None:
    """Make a new key, in a new file that only its owner can read.

    Every process that loads the file, through ``DASK_CONFIG``, talks to the others that did and
    to nobody else.
    """
    require("cryptography", "deploy")
    security = Security.temporary()
    identity = {"key": security.tls_client_key, "cert": security.tls_client_cert}
    tls = {"ca-file": security.tls_ca_file}
    tls |= dict.fromkeys(("scheduler", "worker", "client"), identity)
    comm = {"require-encryption": True, "default-scheme": "tls", "tls": tls}
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump({"distributed": {"comm": comm}}, file, indent=2)
