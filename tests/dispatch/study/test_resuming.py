"""Resuming a study after a kill, Ctrl-C, a full disk or the loss of Dask workers."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import dispatch
from dispatch.study import cluster
from dispatch.study.run_cache import RunCache
from tests.factories import make_random_days

BIN_DIRECTORY = Path(sys.executable).parent
POLICIES = "mdp,transfer"
WAIT_TIMEOUT_S = 120
SIGINT_EXIT_CODE = 130
pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


class LocalScheduler(NamedTuple):
    address: str
    worker_command: tuple


@pytest.fixture(scope="module")
def orders_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.parquet"
    make_random_days(0, 16, order_count=1500, length_s=7200).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def expected_runs(orders_path):
    """The runs of a study that was not interrupted."""
    return dispatch.compare(orders=orders_path, policies=POLICIES, jobs=1).runs


@pytest.fixture
def scheduler(tmp_path):
    """A Dask scheduler on the loopback interface, with no workers."""
    distributed = pytest.importorskip("distributed")
    scheduler_file = tmp_path / "scheduler.json"
    local_options = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        scheduler_file,
    )
    with start_process(BIN_DIRECTORY / "dask", "scheduler", *local_options, "--port", 0):
        with distributed.Client(scheduler_file=scheduler_file, timeout=60, set_as_default=False) as client:
            address = client.scheduler.address
        worker_command = (BIN_DIRECTORY / "dask", "worker", *local_options, "--nthreads", 1, "--no-nanny")
        yield LocalScheduler(address, worker_command)


@contextmanager
def start_process(*command, **popen_options):
    """Run `command` in a new process group, which is killed when the block ends."""
    process = subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        **popen_options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def start_study(orders_path, output_directory, *options):
    arguments = ("--orders", orders_path, "--policies", POLICIES, "--out", output_directory, *options)
    return start_process(BIN_DIRECTORY / "dispatch", "compare", *arguments)


def wait_until(condition, *args):
    deadline_s = time.monotonic() + WAIT_TIMEOUT_S
    while not condition(*args):
        assert time.monotonic() < deadline_s, f"{condition.__name__} was false for {WAIT_TIMEOUT_S} s"
        time.sleep(0.005)


def count_scored_runs(output_directory):
    return len([file for file in output_directory.glob(".work/runs/*.npz") if "about" not in file.name])


def count_cached_transitions(output_directory):
    return len(list(output_directory.glob(".work/runs/*.rows.npy")))


def has_process_group_exited(group_id):
    import psutil

    try:
        return not any(
            os.getpgid(process.pid) == group_id and process.status() != "zombie"
            for process in psutil.process_iter()
        )
    except psutil.Error, ProcessLookupError:
        return False


@pytest.mark.long
def test_compare_gives_same_results_after_three_kills(orders_path, expected_runs, tmp_path):
    def has_progressed(min_run_count):
        return count_cached_transitions(tmp_path) > 0 and count_scored_runs(tmp_path) >= min_run_count

    later_kill_points = sorted(np.random.default_rng(0).choice(np.arange(1, 18), 2, replace=False))
    for run_count in [0, *later_kill_points]:
        with start_study(orders_path, tmp_path, "--jobs", 2 if run_count == 0 else 1) as process:
            wait_until(has_progressed, run_count)
            process.kill()
            wait_until(has_process_group_exited, process.pid)

    totals = []
    study = dispatch.compare(
        orders=orders_path,
        policies=POLICIES,
        jobs=1,
        out=tmp_path,
        progress=lambda _, total: totals.append(total),
    )
    pd.testing.assert_frame_equal(study.runs, expected_runs, check_exact=True)
    assert totals[-1] < len(expected_runs)


@pytest.mark.long
def test_compare_leaves_no_worker_or_traceback_after_sigint(orders_path, tmp_path):
    with start_study(orders_path, tmp_path, "--jobs", 2, "--seeds", 50) as process:
        wait_until(lambda: count_cached_transitions(tmp_path) > 20)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == SIGINT_EXIT_CODE
        assert b"Traceback" not in process.stderr.read()
        wait_until(has_process_group_exited, process.pid)


def test_compare_resumes_after_full_disk(orders_path, expected_runs, tmp_path, monkeypatch):
    original_save_run = RunCache.save_run

    def write_partially(file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    def save_until_disk_full(cache, key, tables):
        if count_scored_runs(tmp_path) < 9:
            original_save_run(cache, key, tables)
        else:
            cache.write_file(f"{key}.npz", write_partially)

    arguments = {"orders": orders_path, "policies": POLICIES, "jobs": 1, "out": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(RunCache, "save_run", save_until_disk_full)
        dispatch.compare(**arguments)
    pd.testing.assert_frame_equal(dispatch.compare(**arguments).runs, expected_runs, check_exact=True)


@pytest.mark.long
def test_compare_rejects_resuming_with_changed_inputs_or_locked_directory(tmp_path):
    orders = make_random_days(0, 4)
    policy_path = tmp_path / "mine.py"
    policy_path.write_text(
        "import dispatch\nclass Mine(dispatch.Policy):\n    def weigh(self, pairs): return pairs.fare\n"
    )
    output_directory = tmp_path / "out"
    arguments = {
        "orders": orders,
        "policies": [str(policy_path)],
        "drivers": 20,
        "jobs": 1,
        "out": output_directory,
    }
    original_runs = dispatch.compare(**arguments).runs

    with pytest.raises(dispatch.InputError, match=r"differs from this one in: fleet\.drivers"):
        dispatch.compare(**arguments | {"drivers": 9})
    with pytest.raises(dispatch.InputError, match="differs from this one in: the orders"):
        dispatch.compare(**arguments | {"orders": orders.assign(fare=7.0)})
    with (
        FileLock(output_directory / ".work" / "lock"),
        pytest.raises(dispatch.InputError, match="Another study"),
    ):
        dispatch.compare(**arguments)
    policy_path.write_text(policy_path.read_text().replace("pairs.fare", "-pairs.fare"))
    with pytest.raises(dispatch.InputError, match=r"mine\.py"):
        dispatch.compare(**arguments)
    assert not dispatch.compare(**arguments, overwrite=True).runs.equals(original_runs)


def test_compare_requires_overwrite_to_replace_study_of_policy_object(tmp_path):
    class FarePolicy(dispatch.Policy):
        def weigh(self, pairs):
            return pairs.fare

    arguments = {"orders": make_random_days(0, 4), "jobs": 1, "out": tmp_path}
    dispatch.compare(**arguments, policies=[FarePolicy(), "mdp"])
    with pytest.raises(dispatch.InputError, match="already exists"):
        dispatch.compare(**arguments, policies=[FarePolicy(), "mdp"])
    dispatch.compare(**arguments, policies=[FarePolicy()], overwrite=True)
    assert list(tmp_path.glob("values-*")) == []


@pytest.mark.long
def test_dask_gives_same_results_when_one_worker_is_killed(orders_path, expected_runs, scheduler, tmp_path):
    with (
        start_process(*scheduler.worker_command, cwd=tmp_path) as worker,
        start_process(*scheduler.worker_command, cwd=tmp_path),
    ):

        def kill_worker_halfway(completed, total):
            if completed > total / 2:
                worker.kill()

        study = dispatch.compare(
            orders=orders_path,
            policies=POLICIES,
            scheduler=scheduler.address,
            out=tmp_path / "out",
            progress=kill_worker_halfway,
        )
        assert worker.wait() == -signal.SIGKILL
    pd.testing.assert_frame_equal(study.runs, expected_runs, check_exact=True)


@pytest.mark.long
def test_dask_study_sends_policy_modules_and_resumes_after_losing_all_workers(
    scheduler, tmp_path, monkeypatch, capsys
):
    # The worker cannot import from this directory, so the study has to send both modules.
    policy_directory = tmp_path / "policy"
    policy_directory.mkdir()
    (policy_directory / "my_helper.py").write_text("def score_pairs(pairs): return pairs.fare")
    (policy_directory / "mine.py").write_text(
        "import dispatch, my_helper\nclass Mine(dispatch.Policy):\n"
        "    def weigh(self, pairs): return my_helper.score_pairs(pairs)"
    )
    arguments = {"orders": make_random_days(0, 6), "policies": f"{policy_directory}/mine.py:Mine"}
    dask_arguments = arguments | {"scheduler": scheduler.address, "out": tmp_path / "out"}
    with start_process(*scheduler.worker_command, cwd=tmp_path) as worker:

        def kill_worker_after_first_run(completed, total):
            if completed:
                monkeypatch.setattr(cluster, "WORKER_TIMEOUT_S", 0.5)
                worker.kill()

        monkeypatch.setattr(cluster, "POLL_INTERVAL_S", 0.2)
        with pytest.raises(
            dispatch.InputError, match=r"No worker connected within.*resumes from the finished runs"
        ):
            dispatch.compare(**dask_arguments, progress=kill_worker_after_first_run)
    assert "No worker is connected" in capsys.readouterr().err

    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_S", 60)
    with start_process(*scheduler.worker_command, cwd=tmp_path):
        study = dispatch.compare(**dask_arguments)
    assert study.reused_run_count > 0
    assert study.runs.equals(dispatch.compare(**arguments, jobs=1).runs)
