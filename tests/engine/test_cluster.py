"""Real Dask schedulers and worker processes, on loopback."""

import asyncio
import contextlib
import http.client
import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from gpuproc.engine.cluster import client as cluster_module, local as local_cluster
from gpuproc.engine.settings import Settings
from tests.cli.archives import read_tar, samples, write_tar, write_zip
from tests.cli.corpus import contents, fill, noise, save, wait_for_outputs
from tests.cli.runner import assert_all_end, environment, finish, records, run_cli, start_cli, succeed
from tests.support import SAMPLE_DATA

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

needs_cryptography = pytest.mark.skipif(not find_spec("cryptography"), reason="needs cryptography")

CONVERT = "convert", "in", "--format", "png", "--json"
DEADLY_WIDTH = 31


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch, no_chosen_device):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPROC_DEVICE", "cpu")
    fill("in", 40, extension=".ppm")


def start_scheduler(folder, workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=None,
        silence_logs=logging.CRITICAL,
        local_directory=folder,
    )


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A scheduler that somebody else started, whose workers always come back."""
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        start_scheduler(tmp_path_factory.mktemp("dask"), 2) as cluster,
    ):
        yield cluster.scheduler_address


@dataclass(frozen=True)
class Deadly(gpuproc.Convert):
    """Kills its Dask worker at one input: each time, or once and after `finished` is on disk."""

    finished: str | None = None

    def bind(self, image, *members):
        if image.spec.width == DEADLY_WIDTH and not os.path.exists("killed"):
            if self.finished is not None:
                deadline = time.monotonic() + 5
                while not os.path.exists(self.finished) and time.monotonic() < deadline:
                    time.sleep(0.01)
                Path("killed").write_text(str(os.path.exists(self.finished)))
            psutil.Process().parent().parent().kill()
            time.sleep(60)
        return super().bind(image, *members)


def make_deadly(path):
    """A step is bound to each size once, so the input that kills has a width of its own."""
    save(path, noise(1, (21, DEADLY_WIDTH, 3)))


@dataclass(frozen=True)
class Telltale(gpuproc.PyrDown):
    @property
    def notice(self):
        return os.environ["CUDA_VISIBLE_DEVICES"]


def plain_run():
    succeed(*CONVERT, "-o", "plain")
    return contents("plain")


def test_a_cluster_gives_a_plain_runs_files_lines_and_status(address):
    Path("in/0007.ppm").write_bytes(b"P6 damaged")
    plain = run_cli(*CONVERT, "-o", "out", "-q")
    os.rename("out", "plain")
    assert run_cli(*CONVERT, "-o", "out", "-q", "--cluster", address) == plain
    assert (plain[0], len(contents("out"))) == (1, 39)
    assert contents("out") == contents("plain")
    stderr = run_cli(*CONVERT, "-o", "out", "--skip-existing", "--cluster", address)[2]
    assert "40 files, 1 failed, 39 skipped" in stderr


@pytest.mark.parametrize(
    "line",
    [
        "reproject scene/disparity.pfm --calib scene --color scene/left.png --stride 9",
        "colordisp scene/disparity.pfm scene/mask.png --range batch + filter --kernel box.npy",
        "rectify raw/left --right raw/right --calib raw --size 120x80 + match --ndisp 16",
    ],
    ids=["reproject", "chain", "pair"],
)
def test_steps_travel_with_what_they_have_read(address, line):
    shutil.copytree(SAMPLE_DATA / "stereo", "scene")
    shutil.copytree(SAMPLE_DATA / "raw", "raw")
    np.save("box.npy", np.ones((3, 3)))
    succeed(*line.split(), "-o", "plain")
    succeed(*line.split(), "-o", "out", "--cluster", address)
    assert contents("out") == contents("plain") != {}


def test_archives_are_read_and_packed_as_in_a_plain_run(address):
    write_tar("a.tar", samples(20) | {"s/007.png": b"damaged", "../up.png": b""})
    write_zip("b.zip", {f"z/{name}": data for name, data in samples(5).items()})
    command = "pyrdown", "a.tar", "b.zip", "in", "-o", "out", "--pack", "7", "--json", "-q"
    plain = run_cli(*command)
    os.rename("out", "plain")
    assert run_cli(*command, "--cluster", address) == plain
    assert (plain[0], len(os.listdir("out"))) == (1, 10)
    assert contents("out") == contents("plain")


def test_an_archive_outlives_a_worker(address):
    make_deadly("in/0012.ppm")
    results = gpuproc.run("in", Deadly(finished="in"), "out.tar", format="png", cluster=address)
    assert [result.status for result in results] == ["ok"] * 40
    assert os.path.exists("killed") and list(read_tar("out.tar").items()) == sorted(plain_run().items())


def test_findings_and_statistics_come_back(address):
    command = "minmax", "in", "--json", "--summary"
    status, stdout, stderr = run_cli(*command, "--cluster", address, "--stats")
    assert (status, stdout) == (0, succeed(*command))
    assert ["decode", "pnm", "cpu", "40"] in map(str.split, stderr.splitlines())


def test_pooled_statistics_are_the_same_to_the_last_digit(address):
    command = [
        "convert",
        "in",
        "--channels",
        "gray",
        "--type",
        "float32",
        "+",
        "stats",
        "--histogram",
        "8",
        "--json",
        "--summary",
    ]
    assert succeed(*command, "--cluster", address) == succeed(*command)


def test_fail_fast_hands_out_no_more_work(address):
    fill("in", 200, extension=".ppm")
    Path("in/0002.ppm").write_bytes(b"")
    status, stdout, _ = run_cli(*CONVERT, "-o", "out", "--fail-fast", "--workers", 1, "--cluster", address)
    statuses = [record["status"] for record in records(stdout)]
    assert (status, statuses[:3]) == (1, ["ok", "ok", "failed"])
    assert statuses.count("ok") == len(contents("out")) < 199


def test_what_stops_a_worker_stops_the_run(address):
    status, stdout, stderr = run_cli(*CONVERT, "-o", "out", "--cluster", address, "--device", "cuda:99")
    assert (status, stdout, len(stderr.splitlines())) == (3, "", 1)


def test_a_killed_workers_files_are_done_again_and_what_was_there_before_is_kept(address):
    make_deadly("in/0013.ppm")
    expected = plain_run()
    os.mkdir("out")
    Path("out/0011.png").write_bytes(b"mine")
    step = Deadly(finished="out/0010.png")
    results = list(gpuproc.run("in", step, "out", format="png", workers=2, cluster=address))
    assert Path("killed").read_text() == "True"
    assert [result.input for result in results] == [f"in/{name}" for name in sorted(os.listdir("in"))]
    assert [result.input for result in results if result.status != "ok"] == ["in/0011.ppm"]
    assert contents("out") == expected | {"0011.png": b"mine"}


def test_a_file_that_kills_every_worker_fails_alone(address):
    make_deadly("in/0005.ppm")
    inputs = [f"in/{index:04}.ppm" for index in range(16)]
    results = list(gpuproc.run(inputs, Deadly(), "out", format="png", cluster=address))
    (failed,) = [result for result in results if result.status != "ok"]
    assert (failed.input, failed.error_kind) == ("in/0005.ppm", "limit")
    assert "lack of memory" in failed.error
    assert len(contents("out")) == 15


def test_no_scheduler_at_the_address(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        status, _, stderr = run_cli(*CONVERT, "-o", "out", "--cluster", address)
    assert (status, len(stderr.splitlines())) == (3, 1)
    assert stderr.startswith(f"gpuproc: cannot use the cluster {address}")


def test_a_run_waits_for_workers_and_ends_when_its_scheduler_does(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 2)
    monkeypatch.setattr(cluster_module, "_POLL_SECONDS", 0.1)
    notices = []
    with start_scheduler(tmp_path / "dask", 0) as cluster:

        def end_scheduler(notice):
            notices.append(notice)
            cluster.close()

        with pytest.raises(gpuproc.FatalError, match="cannot use the cluster"):
            cluster_module.Cluster([gpuproc.Convert()], Settings(), cluster.scheduler_address, end_scheduler)
    assert notices == ["waiting for a worker to join the cluster"]


def start_held():
    """A local cluster in mid-run, which cannot end before its lines are read, and all its processes."""
    fill("in", 400, (60, 80, 3), ".ppm")
    command = *CONVERT, "-o", "out", "--cluster", "local"
    process = start_cli(*command, pipesize=4096, start_new_session=True)
    wait_for_outputs(process, "out", 10)
    return process, psutil.Process(process.pid).children(recursive=True)


def listening(process):
    return [found.laddr.ip for found in process.net_connections() if found.status == psutil.CONN_LISTEN]


@needs_cryptography
def test_a_local_cluster_listens_on_loopback_alone_and_outlives_a_worker():
    process, family = start_held()
    workers = [child for child in family if "--multiprocessing-fork" in child.cmdline()]
    addresses = {ip for each in (psutil.Process(process.pid), *family) for ip in listening(each)}
    workers[0].kill()
    status, stdout, stderr = finish(process)
    assert addresses == {"127.0.0.1"}
    assert (status, len(stderr.splitlines())) == (0, 1), stderr
    assert [record["input"] for record in records(stdout)] == [f"in/{index:04}.ppm" for index in range(400)]
    assert contents("out") == plain_run()
    assert_all_end(family)


async def identify(address, security):
    async with distributed.rpc(
        address, connection_args=security.get_connection_args("client"), timeout=0.5
    ) as server:
        return (await server.identity())["type"]


def get_page(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


@needs_cryptography
def test_a_local_cluster_answers_only_to_its_own_credentials(monkeypatch):
    monkeypatch.setattr(local_cluster, "_local_environments", lambda _: [{}])
    with cluster_module.Cluster([gpuproc.Convert()], Settings(), "local", print) as cluster:
        own, scheduler = cluster._client.security, cluster._client.scheduler_info()
        (worker,) = scheduler["workers"].values()
        (worker_address,) = scheduler["workers"]
        servers = {"Scheduler": scheduler["address"], "Worker": worker_address, "Nanny": worker["nanny"]}
        # This client trusts the cluster, so it is the cluster that refuses.
        stranger = distributed.Security.temporary()
        stranger.tls_ca_file = own.tls_ca_file
        for kind, address in servers.items():
            with pytest.raises(OSError):
                asyncio.run(identify(address.replace("tls:", "tcp:"), distributed.Security()))
            with pytest.raises(OSError):
                asyncio.run(identify(address, stranger))
            assert asyncio.run(identify(address, own)) == kind
        for server in scheduler, worker:
            port = server["services"]["dashboard"]
            assert json.loads(get_page(port, "/sitemap.json")[1]) == {"paths": ["/sitemap.json"]}
            assert get_page(port, "/info/main/workers.html")[0] == 404
        secret = own.tls_worker_key.splitlines()[1]
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                assert secret not in repr((child.cmdline(), child.environ()))


def test_a_local_cluster_does_not_start_without_cryptography(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    status, stdout, stderr = run_cli(*CONVERT, "-o", "out", "--cluster", "local")
    assert (status, stdout, len(stderr.splitlines())) == (3, "", 1)
    assert "pip install cryptography" in stderr


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise ImportError('no such plugin')", "(no such plugin)"), ("os._exit(7)", "(")]
)
@needs_cryptography
def test_a_local_worker_that_cannot_start_ends_the_run_and_says_why(fault, cause):
    Path("preload.py").write_text(f"import os\n{fault}\n")
    preload = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([os.path.abspath("preload.py")])}
    status, stdout, stderr = finish(start_cli(*CONVERT, "-o", "out", "--cluster", "local", env=preload))
    assert (status, stdout, len(stderr.splitlines())) == (3, "", 1), stderr
    assert f"a worker did not start {cause}" in stderr


@needs_cryptography
def test_ctrl_c_ends_a_local_cluster_and_its_workers():
    process, family = start_held()
    os.killpg(process.pid, signal.SIGINT)
    status, _, stderr = finish(process)
    assert status == 130
    assert "Traceback" not in stderr
    assert_all_end(family)
    assert contents("out").items() <= plain_run().items()


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, ["0", "1"]), ("3, GPU-ab12", ["3", "GPU-ab12"]), ("5,7,-1", ["5", "7"])]
)
def test_each_local_worker_is_shown_one_gpu(monkeypatch, visible, expected):
    monkeypatch.setattr(local_cluster, "visible_gpus", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert local_cluster._local_environments("auto") == [{"CUDA_VISIBLE_DEVICES": name} for name in expected]


@needs_cryptography
def test_what_a_local_worker_is_shown_reaches_it(monkeypatch):
    monkeypatch.setattr(local_cluster, "_local_environments", lambda _: [{"CUDA_VISIBLE_DEVICES": "7"}])
    (result,) = gpuproc.run("in/0000.ppm", Telltale(), "out", cluster="local")
    assert result.notices == ("7",)


@pytest.mark.parametrize("hash_seed", [None, "0"])
@needs_cryptography
def test_a_local_cluster_leaves_the_callers_environment_alone(hash_seed, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    if hash_seed:
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
    script = (
        "import os, gpuproc\nif __name__ == '__main__':\n before = dict(os.environ)\n"
        " for result in gpuproc.run('in', gpuproc.Convert(), 'out', cluster='local'):\n"
        "  assert dict(os.environ) == before, os.environ.items() ^ before.items()"
    )
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True, timeout=120)
    assert len(contents("out")) == 40


@pytest.mark.real_gpu
@needs_cryptography
def test_a_local_cluster_on_the_gpus(gpu):
    images = fill("photos", 6)
    command = "pyrdown", "photos", "--format", "ppm"
    status, _, stderr = finish(start_cli(*command, "-o", "out", "--cluster", "local", "--device", "cuda"))
    assert status == 0, stderr
    assert gpu.name in stderr
    succeed(*command, "-o", "plain")
    assert len(contents("out")) == len(images)
    assert contents("out") == contents("plain")
