"""OpenTofu and its providers from conda-forge, run on a copy of `deploy/` so that no registry is asked."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from moksu.sandbox.binaries import ensure_packages
from tests.deploy.helm import DEPLOY

PACKAGES = {
    "opentofu": "1.11.5",
    "terraform-provider-aws": "6.46.0",
    "terraform-provider-helm": "3.1.2",
    "terraform-provider-kubernetes": "3.1.0",
}


class TofuFailed(AssertionError):
    pass


class Tofu:
    def __init__(self, scratch, folder="", environment=None, source=DEPLOY):
        self._scratch = scratch
        self.folder = scratch / "terraform" / folder
        self.environment = {
            **os.environ,
            "TF_IN_AUTOMATION": "1",
            "TF_INPUT": "0",
            "TF_CLI_CONFIG_FILE": os.devnull,
            "HELM_CACHE_HOME": str(scratch / "helm"),
            "HELM_CONFIG_HOME": str(scratch / "helm"),
            **(environment or {}),
        }
        self.check_out(source)

    def check_out(self, source):
        """Replaces the module and the chart, and keeps the state and the variables."""
        ignored = shutil.ignore_patterns(".terraform*", "*.tfstate*")
        shutil.rmtree(self._scratch / "chart", ignore_errors=True)
        for stale in self._scratch.glob("terraform/**/*.tf"):
            stale.unlink()
        for part in ("chart", "terraform"):
            shutil.copytree(source / part, self._scratch / part, ignore=ignored, dirs_exist_ok=True)
        self("init", f"-plugin-dir={_plugins()}")

    def __call__(self, command, *arguments):
        done = subprocess.run(
            [_prefix() / "bin" / "tofu", command, "-no-color", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            raise TofuFailed(done.stdout[max(done.stdout.find("\nError: "), 0) :])
        return done.stdout

    def set_variables(self, **values):
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(values))

    def override_module(self, **arguments):
        """Changes arguments of an example's `module "moksu"`."""
        (self.folder / "override.tf.json").write_text(json.dumps({"module": {"moksu": arguments}}))


@cache
def _prefix():
    return ensure_packages(f"tofu-{'-'.join(PACKAGES.values())}", [f"{n}=={v}" for n, v in PACKAGES.items()])


@cache
def _plugins():
    """conda-forge files providers under Terraform's registry, and OpenTofu looks under its own."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "main.tf").write_text('provider "aws" {}')
        wanted = subprocess.check_output([_prefix() / "bin" / "tofu", "providers"], cwd=scratch, text=True)
    mirror = _prefix() / "mirror" / re.search(r"provider\[([^/]+)/", wanted).group(1)
    for program in (_prefix() / "plugins").glob("*/hashicorp/*/*/*/*"):
        link = mirror.joinpath(*program.parts[-5:])
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.hardlink_to(program)
    return mirror.parent
