"""The Dockerfile's steps, carried out in a folder, since no container engine can be counted on.

This shows that its commands build a working, self-contained install. It says nothing of the base image.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from tests.deploy.helm import DEPLOY

SCENARIO = f"""
apiVersion: moksu.sh/v1
kind: Scenario
metadata: {{name: short}}
spec: {{duration: 5m, manifests: [{DEPLOY.parent / "examples/scenarios/shop.yaml"}]}}
"""


def build(source, prefix):
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    included = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    environment = {**os.environ, "PATH": f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.environ['PATH']}"}
    for instruction, _, rest in (line.partition(" ") for line in text.splitlines()):
        if instruction == "RUN":
            command = Template(rest).substitute(PREFIX=prefix, EXTRAS="")
            subprocess.run(command, shell=True, check=True, cwd=source, env=environment)
        elif instruction == "COPY" and not rest.startswith("--from"):
            *names, target = rest.split()
            for name in names:
                assert f"!{name}" in included
                (shutil.copytree if (DEPLOY.parent / name).is_dir() else shutil.copy)(
                    DEPLOY.parent / name, source / target
                )


def test_what_the_last_stage_copies_runs_without_the_first(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "moksu"
    source.mkdir()
    build(source, prefix)
    shutil.rmtree(source)

    def run(program, *arguments):
        return subprocess.check_output(
            [prefix / "bin" / program, *arguments], cwd=tmp_path, env={}, text=True
        )

    assert "kind: CustomResourceDefinition" in run("moksu", "crds")
    for command in ("run", "ui", "doctor", "teardown", "release", "plan", "explain", "check"):
        assert f"moksu {command}" in run("moksu", command, "--help")
    (tmp_path / "scenario.yaml").write_text(SCENARIO)
    assert json.loads(run("moksu", "simulate", "scenario.yaml", "-o", "json"))
    modules = "moksu.controllers.process, moksu.providers.aws.provider, moksu.installation.aws_auth, highspy"
    assert run("python", "-c", f"import {modules}; print(moksu.__file__)").startswith(str(prefix))
    left_out = ("cryptography", "hcl2", "lark", "rattler")
    assert not [path for name in left_out for path in prefix.glob(f"lib/*/site-packages/{name}")]
    sandbox = subprocess.run([prefix / "bin" / "moksu", "sandbox"], env={}, capture_output=True, text=True)
    assert (sandbox.returncode, "which the image leaves out" in sandbox.stderr) == (2, True)
