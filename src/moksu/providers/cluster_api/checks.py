"""What `moksu doctor` checks in the management cluster, and the rights that the controller needs there."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from moksu.api.errors import InputError
from moksu.api.settings import Settings
from moksu.kube.client import Client
from moksu.kube.rights import Right, rights_on
from moksu.providers.cluster_api.ledger import ledger_of
from moksu.providers.cluster_api.management import find_scope, management_transport, read_template
from moksu.providers.cluster_api.objects import MEMBER_LABEL, VERSIONS, kinds_at
from moksu.providers.cluster_api.offers import HOURLY_PRICE, offer_of
from moksu.providers.cluster_api.settings import ClusterApiSettings
from moksu.providers.declaration import Installation
from moksu.providers.findings import Finding, failed, ok, skipped, warning


def rights(settings: Settings) -> Iterator[Right]:
    """Nothing here, if the management cluster is another one."""
    own = settings.of(ClusterApiSettings)
    if own.cluster_api_kubeconfig:
        return
    kinds, namespace = kinds_at(VERSIONS[0]), own.cluster_api_namespace
    for resource in (kinds.deployments, kinds.sets, kinds.machines):
        yield from rights_on(resource, "get list watch", namespace=namespace)
        if not settings.core.dry_run:
            yield from rights_on(resource, "patch", namespace=namespace)
    if not settings.core.dry_run:
        yield from rights_on(kinds.machines, "delete", namespace=namespace)
    yield Right("infrastructure.cluster.x-k8s.io", "*", "get", namespace)


async def machine_deployments(installation: Installation) -> AsyncIterator[Finding]:
    settings = installation.settings
    kubeconfig = settings.of(ClusterApiSettings).cluster_api_kubeconfig
    if kubeconfig and not await asyncio.to_thread(Path(kubeconfig).exists):
        yield skipped(
            f"the management cluster's kubeconfig {kubeconfig} is not here",
            "run doctor in the controller's pod",
        )
        return
    async with management_transport(installation.client.transport, settings) as transport:
        client = Client(transport)
        scope = await find_scope(installation.client, client, settings)
        members = [
            deployment
            for deployment in await client.list(scope.kinds.deployments, scope.namespace, labels=MEMBER_LABEL)
            if scope.cluster in ("", deployment.spec.cluster_name)
        ]
        if not members:
            yield failed(
                "no MachineDeployment of this cluster has opted in", f"label some with {MEMBER_LABEL}="
            )
        for deployment in members:
            about = f"MachineDeployment {deployment.key}"
            try:
                template = await read_template(
                    client, deployment.namespace, deployment.spec.template.spec.infrastructure_ref
                )
                offer = offer_of(deployment, template, 0)
            except InputError as error:
                yield failed(f"{about}: {error}", "correct its annotations")
                continue
            ledger = ledger_of(deployment)
            if time.time() < ledger.blocked_until:
                yield warning(f"{about} is blocked: {ledger.failure}", "see `clusterctl describe cluster`")
            elif offer.price is None:
                yield ok(f"{about} is on offer; without {HOURLY_PRICE} or a catalog its price is relative")
            else:
                yield ok(f"{about} is on offer")
