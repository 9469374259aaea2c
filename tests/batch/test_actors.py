"""Real Ray clusters on this machine, with the tiny model."""

import ipaddress
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from pcd import Config
from pcd.batch import label_file
from pcd.batch.cluster import connect
from pcd.cli.main import main
from tests.batch.files import CONFIG, assert_same, read_csv, write_texts
from tests.engines import load

# Each worker notes its process, and the first to reach one text dies there.
PROPOSER = """
import os, signal
from pathlib import Path
from pcd import Candidate, Proposal

class Fatal:
    def propose(self, field, context):
        if folder := os.environ.get("WORKER_NOTES"):
            Path(folder, f"{os.getpid()}.pid").touch()
            if "Message 25 " in context.text and not Path(folder, "killed").exists():
                Path(folder, "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return Proposal([Candidate("yes"), Candidate("no")])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_model):
    """A config, an input, and the output of a plain run."""
    folder = tmp_path_factory.mktemp("ray")
    (folder / "fatal_proposer.py").write_text(PROPOSER)
    engine = f'[engine]\nmodel = "{tiny_model}"\nbackend = "torch"\ndtype = "float32"\n'
    engine += 'calibration = "off"\n'
    (folder / "simple.toml").write_text(engine + CONFIG)
    fatal = '[fields.fatal]\ntype = "enum"\nproposer = "fatal_proposer.Fatal"\n'
    (folder / "config.toml").write_text(engine + CONFIG + fatal)
    source = write_texts(folder / "in.csv", 60)
    source.write_text(source.read_text() + "empty,\nagain,Message 0 about my card\n")
    plain = load(tiny_model, fields=Config.read(folder / "config.toml").fields)
    label_file(plain, source, folder / "plain.csv")
    return folder


def on_ray(folder, *options):
    command = [sys.executable, "-m", "pcd", "batch", folder / "config.toml", folder / "in.csv"]
    return subprocess.run([*command, *options], capture_output=True, text=True, timeout=900)


def test_two_workers_give_a_plain_run_s_output_though_one_is_killed(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKER_NOTES", str(tmp_path))
    done = on_ray(folder, "-o", tmp_path / "out.csv", "--ray-workers", "2")
    assert done.returncode == 3, done.stderr
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("*.pid"))) >= 2
    assert_same(read_csv(tmp_path / "out.csv"), read_csv(folder / "plain.csv"))


def test_without_ray_the_extra_is_named(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("pcd.batch.cluster.find_spec", lambda _: None)
    files = [folder / "simple.toml", folder / "in.csv", "-o", tmp_path / "out.csv"]
    assert main(["batch", *map(str, files), "--ray-workers", "1"]) == 1
    assert 'install the "ray" extra' in capsys.readouterr().err


class TestOnARunningCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def ray(cls):
        with connect(cpus=2):
            import ray

            yield ray

    def test_the_class_labels_a_data_set_like_the_command(self, ray, folder):
        from pcd.batch.actors import Labeller

        rows = ray.data.from_items(read_csv(folder / "in.csv"), override_num_blocks=2)
        labelled = rows.map_batches(
            Labeller,
            fn_constructor_args=[folder / "simple.toml"],
            compute=ray.data.ActorPoolStrategy(size=1),
            batch_size=31,
        )
        found = {row["id"]: row for row in labelled.take_all()}
        assert found.pop("empty")["error"] == "the text is empty"
        for row in read_csv(folder / "plain.csv"):
            if row["id"] != "empty":
                expected = {key: row[key] for key in ("text", "topic", "topic_prob", "spam_prob")}
                assert_same([{key: found[row["id"]][key] for key in expected}], [expected])

    def test_the_command_joins_it_and_says_why_a_worker_cannot_start(self, ray, folder, tmp_path):
        joining = ["--ray-address", ray.get_runtime_context().gcs_address, "--ray-workers", "1"]
        done = on_ray(folder, "-o", tmp_path / "out.csv", *joining, "--model", "./nowhere")
        assert done.returncode == 1
        assert "no model folder ./nowhere" in done.stderr.splitlines()[-1]

    def test_a_worker_that_fits_no_node_is_noticed(self, ray):
        from pcd.batch.actors import Pool

        assert Pool(workers=4, cpus=2, gpus=0).shortage() is None
        assert "3 CPU" in Pool(workers=1, cpus=3, gpus=0).shortage()

    def test_it_keeps_to_loopback_and_has_no_dashboard(self, ray):
        processes = psutil.Process().children(recursive=True)
        hosts, commands = set(), []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                commands += process.cmdline()
                for socket in process.net_connections():
                    hosts |= {
                        end.ip.removeprefix("::ffff:")
                        for end in (socket.laddr, socket.raddr)
                        if end
                    }
        assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
        assert not any(word.endswith("dashboard.py") for word in commands)
