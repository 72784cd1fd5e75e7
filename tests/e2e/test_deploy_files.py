"""What the files in deploy/ assume about the server and the source tree."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def read(name):
    return (ROOT / name).read_text()


@pytest.mark.parametrize("name", ["monitoring/dashboard.json", "kubernetes/autoscaler.yaml"])
def test_the_metrics_that_are_queried_are_exported(server, name):
    queried = set(re.findall(r"vllm:(\w+)", read(f"deploy/{name}")))
    assert queried
    assert queried <= {sample.partition("{")[0] for sample in server.metrics()}


def test_a_pod_s_grace_period_outlasts_its_drain():
    manifests = read("deploy/kubernetes/deployment.yaml")
    manifests += read("deploy/kubernetes/kustomization.yaml")
    grace_s, pause_s, drain_s = (
        int(re.search(before + r"(\d+)", manifests)[1])
        for before in ("GracePeriodSeconds: ", 'sleep, "', "SLUICE_SHUTDOWN_TIMEOUT=")
    )
    assert grace_s > pause_s + drain_s + 1


def test_the_image_s_build_gets_every_folder_of_the_product():
    folders = set(re.findall(r"^add_subdirectory\((\w+)\)", read("CMakeLists.txt"), re.M))
    assert "server" in folders
    assert folders <= set(re.findall(r"^!(\w+)$", read(".dockerignore"), re.M))
