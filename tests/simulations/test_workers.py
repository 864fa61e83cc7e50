"""Real processes: local workers, and a Dask scheduler with two workers on loopback."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from distributed import LocalCluster
from joblib.externals.loky import get_reusable_executor

from samgep.simulations import load_grid, run_grid

METHODS = ["own.py:gated", "own.py:fragile", "lasso_counts"]


@pytest.fixture
def config(write_config):
    return write_config(methods=METHODS, replicates=4)


@pytest.fixture
def serial(config, tmp_path):
    return run_grid(config, tmp_path / "serial", jobs=1)


@pytest.fixture
def gate(serial, tmp_path, monkeypatch):
    """Holds the method `gated` still, midway through a grid, in processes started from now on."""
    folder = tmp_path / "gate"
    folder.mkdir()
    monkeypatch.setenv("GATE", str(folder))
    yield folder
    (folder / "open").touch()


def wait_for(find):
    deadline = time.monotonic() + 180
    while not (found := list(find())):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def kill_a_busy_worker(gate):
    waiting = wait_for(lambda: gate.glob("waiting-*"))[0]
    os.kill(int(waiting.name.removeprefix("waiting-")), signal.SIGKILL)
    (gate / "open").touch()


def assert_same(first, second):
    first, second = (results.replicates.drop(columns="seconds") for results in (first, second))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_killed_run_resumes(config, serial, gate, tmp_path):
    out = tmp_path / "killed"
    command = [sys.executable, "-m", "samgep", "grid", config, "--out", out, "--jobs", "1"]
    with subprocess.Popen(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "3"}) as run:
        kill_a_busy_worker(gate)
    assert run.returncode == -signal.SIGKILL
    assert len(load_grid(out).replicates) == 4 * len(METHODS)
    assert_same(run_grid(config, out, jobs=1), serial)
    # Four finished, one was killed, and the resumed run did only the four that were left.
    assert len(list(gate.glob("visit-*"))) == 4 + 1 + 4


def test_local_workers_give_the_serial_table_though_one_is_killed(config, serial, gate, tmp_path):
    get_reusable_executor().shutdown()
    with ThreadPoolExecutor() as background:
        killed = background.submit(kill_a_busy_worker, gate)
        results = run_grid(config, tmp_path / "local", jobs=2)
    killed.result()
    assert_same(results, serial)


def test_a_method_that_kills_its_worker_is_a_recorded_failure(write_config, tmp_path):
    config = write_config(
        "[settings]\npatients = 100", methods=["own.py:total", "own.py:crash"], replicates=1
    )
    total, crash = run_grid(config, tmp_path / "out", jobs=2).replicates.itertuples()
    assert (total.status, crash.status) == ("ok", "failed")
    assert "worker process died" in crash.error


def test_dask_gives_the_serial_table_though_a_worker_is_killed(config, serial, gate, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **options) as cluster,
        ThreadPoolExecutor() as background,
    ):
        killed = background.submit(kill_a_busy_worker, gate)
        results = run_grid(config, tmp_path / "cluster", scheduler=cluster.scheduler_address)
    killed.result()
    assert_same(results, serial)
    assert len({path.name.split("-")[1] for path in gate.glob("visit-*")}) >= 2
