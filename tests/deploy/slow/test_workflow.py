"""The release workflow, as far as it can be judged without running it."""

import os
import subprocess

from moksu.sandbox.binaries import ensure_packages
from tests.deploy.helm import DEPLOY


def test_the_release_workflow_passes_actionlint():
    programs = ensure_packages("actionlint", ["actionlint", "shellcheck"]) / "bin"
    workflow = DEPLOY.parent / ".github/workflows/release.yml"
    environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

    linted = subprocess.run(
        [programs / "actionlint", workflow], env=environment, capture_output=True, text=True
    )

    assert (linted.returncode, linted.stdout) == (0, "")
