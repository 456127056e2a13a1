import os
import signal
from functools import partial

import pytest
import ray

from featuregap_rag.calibrate import calibrate, evaluate, scoring
from tests.support import labelled_rows, read_lines

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(scope="module", autouse=True)
def _local_ray():
    ray.init(address="local", num_cpus=1, include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def test_scores_are_the_same_though_a_worker_is_killed_midway(cli, write_rows, tiny_probe, tmp_path, monkeypatch):
    arguments = ["score", write_rows(labelled_rows(150)), "--probe", tiny_probe, "--dtype", "float32"]
    local = read_lines(cli(*arguments).stdout)
    killed, map_on_ray = tmp_path / "killed", scoring.map_on_ray

    def make_mortal(make_work):
        work = make_work()

        def mortal(rows):
            if rows[0].number > 1 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return work(rows)

        return mortal

    monkeypatch.setattr(scoring, "map_on_ray", lambda make, items: map_on_ray(partial(make_mortal, make), items))
    spread = read_lines(cli(*arguments, "--ray").stdout)
    assert killed.exists()
    assert [each["id"] for each in spread] == [each["id"] for each in local]
    assert [each["uncertainty"] for each in spread] == pytest.approx([each["uncertainty"] for each in local], abs=1e-5)


def test_calibration_and_evaluation_are_the_same(tiny_folder, tiny_probe, tmp_path, monkeypatch):
    found = []
    for on_ray in (True, False):
        monkeypatch.setenv("FEATUREGAP_CACHE", str(tmp_path / str(on_ray)))
        options = {"dtype": "float32", "ray": on_ray}
        fitted = calibrate(labelled_rows(24, seed=3), tiny_folder, start_from=tiny_probe, **options)
        found.append([fitted.metrics["ece"], evaluate(labelled_rows(24, seed=3), tiny_probe, **options)["ece"]])
    assert found[0] == pytest.approx(found[1], abs=1e-3)
