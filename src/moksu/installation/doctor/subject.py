"""The installation under examination: its Deployment, the settings that it runs with, and its objects."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from moksu.api.errors import InputError
from moksu.api.model import Json
from moksu.api.nodepool import NodePool
from moksu.api.resources import DEPLOYMENTS, NODE_POOLS
from moksu.api.settings import GROUPS, Settings, parse_settings
from moksu.api.settings.fields import settings_of
from moksu.installation.teardown import Remains, find_remains
from moksu.kube.client import Client
from moksu.kube.errors import NotFound
from moksu.kube.location import own_namespace
from moksu.providers.declaration import Provider
from moksu.providers.registry import DEFAULT_PROVIDER, installed_providers, load_provider, provider_for

_CHART_LABELS = {"app.kubernetes.io/part-of": "moksu", "app.kubernetes.io/component": "controller"}


@dataclass(frozen=True)
class InstalledWorkload:
    """A Deployment or DaemonSet, as far as its manifest tells how it runs."""

    manifest: Json

    def __str__(self) -> str:
        return f"{self.manifest['kind']} {self.namespace}/{self.name}"

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def replicas(self) -> int:
        return int(self.manifest["spec"].get("replicas", 1))

    @property
    def pod(self) -> Json:
        spec: Json = self.manifest["spec"]["template"]["spec"]
        return spec

    @property
    def account(self) -> str:
        return str(self.pod.get("serviceAccountName", "default"))

    @property
    def is_moksu(self) -> bool:
        return bool(_CHART_LABELS.items() <= self.manifest["metadata"].get("labels", {}).items())

    @property
    def provider_name(self) -> str:
        arguments = " ".join(self.pod["containers"][0].get("args", ()))
        named = re.search(r"--provider[= ](\S+)", arguments)
        return named[1] if named else ""

    @property
    def variables(self) -> dict[str, str]:
        """Those with a value in the manifest itself, and settings that are given as `--name=value`."""
        container = self.pod["containers"][0]
        variable_of = {
            known.flag: known.variable for group in GROUPS.values() for known in settings_of(group)
        }
        flags = (argument.partition("=") for argument in container.get("args", ()))
        return {
            **{
                declared["name"]: declared["value"]
                for declared in container.get("env", ())
                if "value" in declared
            },
            **{variable_of[flag]: value for flag, _, value in flags if value and flag in variable_of},
        }


@dataclass(frozen=True, kw_only=True)
class DoctorSubject:
    client: Client
    deployments: Sequence[InstalledWorkload]
    controller: InstalledWorkload | None
    """None if the controller runs outside the chart, or not at all."""
    settings: Settings
    region: str
    objects: Remains
    provider: Provider = DEFAULT_PROVIDER
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def node_classes(self) -> Sequence[Any]:
        return self.objects.classes

    @property
    def lease_namespace(self) -> str:
        own = self.controller.namespace if self.controller else own_namespace()
        return self.settings.core.leader_election_namespace or own or "kube-system"

    @property
    def lease(self) -> str:
        return f"{self.lease_namespace}/{self.settings.core.leader_election_name}"

    @property
    def from_inside(self) -> str:
        """The command that runs doctor with the controller's identity."""
        namespace, name = (
            (self.controller.namespace, self.controller.name) if self.controller else ("kube-system", "moksu")
        )
        return f"kubectl -n {namespace} exec deploy/{name} -- moksu doctor"


async def find_subject(
    client: Client, flags: Mapping[str, str], region: str, provider_name: str = ""
) -> DoctorSubject:
    """Flags outrank the Deployment's variables, which outrank this process's."""
    deployments = [InstalledWorkload(each) for each in await client.list_raw(DEPLOYMENTS)]
    ours = sorted((each for each in deployments if each.is_moksu), key=lambda each: -each.replicas)
    controller = ours[0] if ours else None
    installed_providers()  # their settings can be read only once they are declared
    variables = {**os.environ, **(controller.variables if controller else {})}
    if name := provider_name or (controller and controller.provider_name):
        provider = load_provider(name)
    else:
        provider = provider_for(await _pools(client))
    try:
        settings = parse_settings(flags, variables)
    except InputError as error:
        raise InputError(f"the settings of {controller or 'this shell'}: {error}") from None
    return DoctorSubject(
        client=client,
        deployments=deployments,
        controller=controller,
        settings=settings,
        region=region or variables.get("AWS_REGION", ""),
        objects=await find_remains(client, provider.node_class),
        provider=provider,
        variables=variables,
    )


async def _pools(client: Client) -> list[NodePool]:
    try:
        return await client.list(NODE_POOLS)
    except NotFound:
        return []
