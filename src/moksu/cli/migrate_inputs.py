"""All that `moksu migrate` reads before it acts: files, the cluster and AWS."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.resources import CONFIG_MAPS
from moksu.api.settings import Settings
from moksu.cli.inputs import Inputs, read_inputs
from moksu.cli.options import warn
from moksu.kube.client import Client
from moksu.manifests.loading import load
from moksu.migration.autoscaler import PRIORITY_MAP
from moksu.migration.groups import may_be_grouped
from moksu.migration.proposal import GroupSurvey, MigrationChoices, Proposal, propose
from moksu.migration.state import State, StateStore
from moksu.providers.aws.groups.model import Account
from moksu.providers.aws.names import instance_id
from moksu.providers.base import CloudError

T = TypeVar("T")


def read_choices(
    keep: Sequence[str] | None, wide: bool, cluster_name: str, pools: Path | None
) -> MigrationChoices:
    manifests = None
    if pools:
        if wide:
            raise InputError("--wide changes the generated pools, so it cannot go with --pools")
        found = load([pools], warn).objects
        manifests = [each.body for each, obj in found.items() if isinstance(obj, EC2NodeClass)]
        own = [each.body for each, obj in found.items() if isinstance(obj, NodePool)]
        if not own:
            raise InputError(f"--pools: {pools} has no NodePool")
        manifests += own
    return MigrationChoices(keep=keep or (), wide=wide, cluster_name=cluster_name, manifests=manifests)


def read_state(kubeconfig: Path | None, context: str | None = None) -> State | None:
    return _ask_cluster(kubeconfig, context, lambda client: StateStore(client).load())


def read_proposal(
    files: Sequence[str] | None,
    settings: Settings,
    choices: MigrationChoices,
    use_aws: bool,
    catalog: Path | None,
    region: str | None,
    kubeconfig: Path | None,
    context: str | None = None,
) -> tuple[Inputs, Account | None, Proposal]:
    inputs = read_inputs(
        files, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context
    )
    if files:
        documents = inputs.manifests.documents
        maps = [each.body for each in documents if (each.kind, each.name) == (CONFIG_MAPS.kind, PRIORITY_MAP)]
    else:
        maps = _ask_cluster(
            kubeconfig,
            context,
            lambda client: client.list_raw(CONFIG_MAPS, fields=f"metadata.name={PRIORITY_MAP}"),
        )
    account = asyncio.run(_read_account(inputs, choices.cluster_name)) if use_aws else None
    survey = GroupSurvey(
        objects=inputs.objects,
        manifests=inputs.manifests,
        priority_maps=maps,
        account=account,
        now=inputs.now,
    )
    return (
        inputs,
        account,
        propose(survey, choices, SnapshotBuilder(inputs.catalog, settings, warn, inputs.describe)),
    )


async def _read_account(inputs: Inputs, cluster_name: str) -> Account:
    from moksu.providers.aws.gateway import Gateway
    from moksu.providers.aws.groups.reading import read_account

    nodes = [each for each in inputs.objects if isinstance(each, Node) and may_be_grouped(each)]
    instances = {found for node in nodes if (found := instance_id(node.provider_id))}
    if not instances:
        raise InputError("no Node is an EC2 instance that could belong to a group")
    try:
        return await read_account(Gateway(inputs.catalog.region, lambda: False), instances, cluster_name)
    except CloudError as error:
        raise InputError(f"{error}. `moksu migrate plan --no-aws` works from the nodes alone") from None


def _ask_cluster(
    kubeconfig: Path | None, context: str | None, question: Callable[[Client], Awaitable[T]]
) -> T:
    from moksu.kube.http import connect

    async def ask() -> T:
        transport = await connect(kubeconfig, context)
        try:
            return await question(Client(transport))
        finally:
            await transport.close()

    return asyncio.run(ask())
