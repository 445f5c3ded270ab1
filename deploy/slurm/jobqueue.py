"""Run a script on workers that are Slurm jobs of their own, through dask-jobqueue.

    python jobqueue.py --workers 8 --cores 8 --memory 16GB SCRIPT [ARGS...]

The scheduler and the script run here. Start it in a folder that all nodes share.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed.security import Security

from dsparse.cluster.credentials import write_credentials


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=2, help="Slurm jobs, of one worker each")
    parser.add_argument("--cores", type=int, default=8, help="for each worker")
    parser.add_argument("--memory", default="16GB", help="for each worker")
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU and one thread")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--time", default="01:00:00", help="each worker's time limit")
    parser.add_argument("--interface", help="the network that the nodes share, such as ib0")
    parser.add_argument("--wait-timeout", default="3600", help="seconds to wait in the queue")
    parser.add_argument(
        "--dashboard",
        action="store_true",
        help="serve it on loopback, where this machine's other users can read it",
    )
    parser.add_argument("script")
    parser.add_argument("args", nargs=argparse.REMAINDER)
    return parser.parse_args()


def start_cluster(options: argparse.Namespace, private: str) -> SLURMCluster:
    network = (
        {"interface": options.interface} if options.interface else {"host": socket.gethostname()}
    )
    if not options.dashboard:
        dask.config.set({"distributed.scheduler.http.routes": []})
    return SLURMCluster(
        n_workers=options.workers,
        processes=1,
        cores=1 if options.gpu else options.cores,
        job_cpu=options.cores,
        memory=options.memory,
        queue=options.partition,
        account=options.account,
        walltime=options.time,
        interface=options.interface,
        job_extra_directives=["--gpus=1"] if options.gpu else [],
        security=Security(),
        shared_temp_directory=private,
        # dask-jobqueue's own default serves these pages on every interface.
        scheduler_options={
            "dashboard": options.dashboard,
            "dashboard_address": "127.0.0.1:8787",
            **network,
        },
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


def main() -> int:
    options = arguments()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix=".dsparse-", dir=Path.cwd()) as private:
        os.environ["DASK_CONFIG"] = credentials = os.path.join(private, "credentials.json")
        write_credentials(credentials)
        dask.config.update(dask.config.config, dask.config.collect([credentials]))
        with start_cluster(options, private) as cluster:
            command = [sys.executable, "-m", "dsparse", "run"]
            command += ["--scheduler", cluster.scheduler_address]
            command += ["--wait-workers", str(options.workers)]
            command += ["--wait-timeout", options.wait_timeout, options.script, *options.args]
            with subprocess.Popen(command) as job:
                try:
                    return job.wait()
                finally:
                    job.terminate()


if __name__ == "__main__":
    sys.exit(main())
