"""What check.sh runs inside a job: is the cluster closed to all who lack its key?"""

import os
import sys

import psutil
from distributed import Client, get_client
from distributed.security import Security

client = get_client()
addresses = [client.scheduler.address, *client.nthreads()]
assert len(addresses) == 3 and all(address.startswith("tls://") for address in addresses)
assert os.stat(os.environ["DASK_CONFIG"]).st_mode & 0o077 == 0

# One stranger has no TLS. The other trusts the scheduler, but brings a key of its own.
other = Security.temporary()
other.tls_ca_file = client.security.tls_ca_file
plain = addresses[0].replace("tls://", "tcp://")
for address, security in [(plain, Security(require_encryption=False)), (addresses[0], other)]:
    try:
        Client(address, security=security, timeout=2, set_as_default=False)
    except OSError:
        continue
    sys.exit(f"{address} let a stranger in")


def open_ports() -> set[int]:
    """Those of this process that are reachable from other nodes."""
    sockets = psutil.Process().net_connections()
    return {s.laddr.port for s in sockets if s.status == "LISTEN" and s.laddr.ip != "127.0.0.1"}


nannies = [worker["nanny"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()]
encrypted = {int(address.rpartition(":")[2]) for address in addresses + nannies}
exposed = client.run_on_scheduler(open_ports).union(
    *client.run(open_ports).values(), *client.run(open_ports, nanny=True).values()
)
assert exposed == encrypted, f"open: {exposed}, with TLS: {encrypted}"

devices = client.run(lambda: os.environ.get("CUDA_VISIBLE_DEVICES", "none")).values()
print("closed; devices", *sorted(devices), "threads", *client.nthreads().values())
