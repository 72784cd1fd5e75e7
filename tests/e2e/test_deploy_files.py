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


def test_a_pod_needs_its_key_and_pulls_its_image():
    manifest = read("deploy/kubernetes/deployment.yaml")
    assert "secretKeyRef: {name: sluice, key: SLUICE_API_KEY}" in manifest
    assert "imagePullPolicy: Always" in manifest


def test_a_rollout_needs_no_spare_gpu():
    assert "{maxSurge: 0, maxUnavailable: 1}" in read("deploy/kubernetes/gpu/kustomization.yaml")


def test_a_service_that_keeps_failing_reaches_its_start_limit():
    unit = read("packaging/sluice.service")
    pause_s, starts, window_min = (
        int(re.search(pattern, unit)[1])
        for pattern in (r"RestartSec=(\d+)\n", r"Burst=(\d+)", r"IntervalSec=(\d+)min")
    )
    assert starts * (pause_s + 60) < 60 * window_min  # even if each start takes a minute to fail
