"""`moksu plan` on manifests with claims."""

import json
import subprocess
import sys
from pathlib import Path

from moksu.providers.aws.catalog.bundled import bundled_catalog

EXAMPLE = (Path(__file__).parents[2] / "examples/gpu-claims.yaml").read_text()


def plan(text):
    command = [sys.executable, "-m", "moksu", "plan", "-f", "-", "-o", "json"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout), done.stderr


def test_the_example_gets_gpus_that_are_large_enough():
    status, found, _ = plan(EXAMPLE)
    assert status == 0
    labels = {known.name: known.labels for known in bundled_catalog("us-east-1").instance_types}
    sizes = [
        int(labels[node["instanceType"]]["karpenter.k8s.aws/instance-gpu-memory"]) for node in found["nodes"]
    ]
    assert min(sizes) >= 20 * 1024


def test_an_older_schema_is_left_out_with_a_warning():
    status, found, warnings = plan(EXAMPLE.replace("resource.k8s.io/v1", "resource.k8s.io/v1beta1"))
    assert (status, found["nodes"]) == (1, [])
    assert "moksu reads resource.k8s.io/v1" in warnings
