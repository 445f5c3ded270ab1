import asyncio
import socket
import subprocess
import sys
import textwrap

import psutil
import pytest
from distributed import Client, LocalCluster, Worker

import dsparse as ds
from dsparse.cluster.setup import prepare, release


def listening(*processes):
    return [s.laddr for p in processes for s in p.net_connections() if s.status == "LISTEN"]


def test_a_cluster_is_on_loopback_avoids_a_taken_port_and_leaves_nothing(recwarn, monkeypatch):
    me = psutil.Process()
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        _, taken = squatter.getsockname()
        monkeypatch.setattr("dsparse.cluster.local._DASHBOARD_PORT", taken)
        before = listening(me)
        with ds.local_cluster(1, memory_limit="1GB") as client:
            (pid,) = client.run(lambda: psutil.Process().pid).values()
            opened = set(listening(me, psutil.Process(pid))) - set(before)
            (worker,) = client.scheduler_info()["workers"].values()
            assert len(opened) >= 4 and {address.ip for address in opened} == {"127.0.0.1"}
            assert client.dashboard_link.startswith("http://127.0.0.1:")
            assert f":{taken}/" not in client.dashboard_link
            assert worker["memory_limit"] == 10**9
        assert not opened & set(listening(me)) and not psutil.pid_exists(pid)
    assert not [w for w in recwarn if "in use" in str(w.message)]
    assert int(ds.eye(3).sum()) == 3  # on threads again


def test_a_script_with_no_main_guard_and_a_running_loop_restarts_its_worker(tmp_path, monkeypatch):
    # However long a restart takes, the worker is not given up.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "1ms")
    script = """
        import asyncio, os
        import dsparse as ds

        def with_pid(block):
            return block * os.getpid()

        async def as_in_a_notebook():
            client = ds.local_cluster(1)
            client.restart()
            pid = ds.eye(1).map_blocks(with_pid).sum().compute()
            print(pid in client.run(os.getpid).values())
            client.close()

        print("top")
        asyncio.run(as_in_a_notebook())
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "top\nTrue\n"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"n_workers": 0}, "at least one worker"), ({"n_workers": 2, "gpus": "all"}, "not both")],
)
def test_impossible_clusters_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ds.local_cluster(**arguments)


def test_a_late_worker_of_another_version_is_turned_away_until_the_job_ends(monkeypatch):
    def ours(dask_worker):
        return sum(name.startswith("dsparse") for name in dask_worker.plugins)

    async def stays(address):
        async with Worker(address, host="127.0.0.1") as worker:
            if worker.status.name == "running":
                return True
            await asyncio.wait_for(worker.finished(), 60)
            return False

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, **options) as cluster,
        Client(cluster) as client,
    ):
        prepare(client)
        assert list(client.run(ours).values()) == [3]
        monkeypatch.setattr(ds, "__version__", "0.0.0")
        assert not client.sync(stays, cluster.scheduler_address)
        release(client)
        assert client.sync(stays, cluster.scheduler_address)
        assert list(client.run(ours).values()) == [0]
