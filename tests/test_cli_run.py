"""``dsparse run`` and the cluster flags, as real processes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack, contextmanager

import psutil
import pytest

DSPARSE = [sys.executable, "-m", "dsparse"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
#: It computes until the file "go" exists.
WAITS = """
    import os, time, dask

    def wait():
        while not os.path.exists("go"):
            time.sleep(0.05)

    try:
        dask.delayed(wait)().compute()
    finally:
        print("unwound")
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: (tmp_path / "job.py").write_text(textwrap.dedent(text))


def dsparse(*args):
    return subprocess.run([*DSPARSE, *args], timeout=200, **PIPES)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_script_gets_its_arguments_and_gives_its_status(script):
    script("import sys; print(__name__, sys.argv); sys.exit(7)")
    done = dsparse("run", "job.py", "--workers", "x", "--help")
    assert done.stdout == "__main__ ['job.py', '--workers', 'x', '--help']\n"
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.parametrize(("text", "error"), [("1 / 0", "ZeroDivisionError"), ("if", "SyntaxError")])
def test_an_error_shows_the_scripts_own_traceback(script, text, error):
    script(text)
    done = dsparse("run", "job.py")
    assert done.returncode == 1 and error in done.stderr
    assert 'job.py", line 1' in done.stderr and "runpy" not in done.stderr


def test_a_failing_job_on_local_workers_still_writes_its_report(script, tmp_path):
    (tmp_path / "beside.py").write_text("import os\ndef pid(block): return block * os.getpid()")
    script("""
        import os, beside, dsparse as ds
        print(ds.eye(1).map_blocks(beside.pid).sum().compute() != os.getpid())
        os.chdir("..")
        raise SystemExit(3)
    """)
    done = dsparse("run", "--report", "report.html", "job.py")
    assert (done.returncode, done.stdout) == (3, "True\n"), done.stderr
    assert "dashboard at http://127.0.0.1:" in done.stderr
    report = (tmp_path / "report.html").read_text()
    assert "csr_pid" in report and "beside.pid" in report and '<script src="http' not in report


@pytest.mark.parametrize("flags", [[], ["--workers", "1"]], ids=["threads", "cluster"])
def test_plain_progress_lines_and_a_clean_stop_on_sigterm(script, flags):
    script(WAITS)
    with running(*DSPARSE, "run", *flags, "job.py", **PIPES) as job:
        line = next(line for line in job.stderr if "tasks done" in line)
        children = psutil.Process(job.pid).children(recursive=True)
        job.terminate()
        out, err = job.communicate(timeout=100)
    assert re.fullmatch(r"dsparse: \d of \d tasks done, \d+ s\n", line)
    assert (job.returncode, out) == (128 + signal.SIGTERM, "unwound\n")
    assert "Traceback" not in err and bool(children) == bool(flags)
    alive = psutil.wait_procs(children, timeout=10)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_a_terminal_gets_a_bar(script, tmp_path):
    script(WAITS)
    ours, theirs = pty.openpty()
    with running(*DSPARSE, "run", "job.py", stderr=theirs) as job, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"tasks done" not in shown:
            shown += terminal.read(1000)
        (tmp_path / "go").touch()
        assert job.wait(100) == 0
    assert shown.startswith(b"\r") and b"] 0 of 1 tasks done" in shown and b"\n" not in shown


def test_joining_an_encrypted_cluster(script, tmp_path, monkeypatch):
    assert dsparse("credentials", "key.json").returncode == 0
    assert os.stat("key.json").st_mode & 0o077 == 0
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "key.json"))
    script("import dsparse as ds; print(ds.eye(5, chunks=2).sum().compute())")
    join = ["--scheduler-file", "s.json"]
    local = [*join, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]

    def worker(stack, stand_in=None):
        """``stand_in`` is the source of the package that this worker finds as dsparse."""
        environment = dict(os.environ)
        if stand_in is not None:
            folder = tmp_path / f"other{len(stand_in)}"
            folder.mkdir()
            (folder / "dsparse.py").write_text(stand_in)
            environment["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
        command = [sys.executable, "-m", "dask", "worker", *local, "--no-nanny", "--nthreads", "1"]
        stack.enter_context(running(*command, env=environment))

    with ExitStack() as stack:
        scheduler = [sys.executable, "-m", "dask", "scheduler", *local, "--port", "0"]
        stack.enter_context(running(*scheduler))
        worker(stack)
        done = dsparse("run", *join, "job.py")
        assert (done.returncode, done.stdout) == (0, "5.0\n"), done.stderr

        address = json.loads((tmp_path / "s.json").read_text())["address"]
        assert address.startswith("tls://")
        flags = ["--scheduler", address, "--wait-workers", "3"]
        done = dsparse("run", *flags, "--wait-timeout", "2", "job.py")
        assert done.returncode == 1 and "1 of 3 workers have joined" in done.stderr

        worker(stack, "__version__ = '0.0.0'")
        worker(stack, "raise ModuleNotFoundError('No module named dsparse')")
        done = dsparse("run", *flags, "job.py")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert "has dsparse 0.0.0" in done.stderr and "lacks dsparse" in done.stderr
