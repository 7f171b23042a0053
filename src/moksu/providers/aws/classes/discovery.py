"""The network and role for a class that nobody wrote, as auto mode needs.

The cluster's own subnets and security group are a last resort. They are the control plane's: the subnets
often have no route out, and the nodes of terraform-aws-eks trust another group.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from moksu.api import labels
from moksu.api.model import Json
from moksu.api.resources import NODES, PODS
from moksu.kube.client import Client
from moksu.providers.aws import names, operations
from moksu.providers.aws.gateway import Gateway, Record, filters, tags_of
from moksu.providers.base import CloudError, ProviderContext

_NODE_GROUP_TAG = "eks:nodegroup-name"
_MAX_INSTANCES_READ = 100


@dataclass(frozen=True)
class Network:
    subnet_ids: Sequence[str]
    security_group_ids: Sequence[str]


async def discover_class(context: ProviderContext, gateway: Gateway, cluster: Record, role: str) -> Json:
    """Ids that the settings give come first, then discovery tags, since whoever set them meant them."""
    name, given = cluster["name"], context.settings.auto
    by_tag = [{"tags": {names.DISCOVERY_TAG: name}}]
    tagged = filters({f"tag:{names.DISCOVERY_TAG}": [name]})
    subnets, groups = _by_id(given.auto_subnet_ids), _by_id(given.auto_security_group_ids)
    if not subnets and await gateway.list_all(operations.DESCRIBE_SUBNETS, Filters=tagged):
        subnets = by_tag
    if not groups:
        found = await gateway.list_all(operations.DESCRIBE_SECURITY_GROUPS, Filters=tagged)
        groups = by_tag if found and len(with_cluster_tag(found, name)) < 2 else []
    if not (subnets and groups):
        network = await network_for_nodes(context.client, gateway, cluster)
        subnets, groups = subnets or _by_id(network.subnet_ids), groups or _by_id(network.security_group_ids)
    return {
        "role": role or await _node_role(gateway, name),
        "subnetSelectorTerms": subnets,
        "securityGroupSelectorTerms": groups,
    }


async def network_for_nodes(client: Client, gateway: Gateway, cluster: Record) -> Network:
    """That of the nodes which run CoreDNS, or else of any that no pool made."""
    instances = await dns_instances(client, gateway)
    if not instances:
        others = await client.list(NODES, labels=f"!{labels.NODE_POOL}")
        instances = await _describe(gateway, (node.provider_id for node in others))
    if not instances:
        return await _control_plane_network(gateway, cluster)
    return Network(
        await _subnets_of(gateway, cluster["name"], instances), await _groups_of(gateway, cluster, instances)
    )


async def dns_instances(client: Client, gateway: Gateway) -> list[Record]:
    """Empty where CoreDNS runs on Fargate, or not at all."""
    pods = await client.list(PODS, "kube-system", labels="k8s-app=kube-dns")
    node_names = sorted({pod.node_name for pod in pods if pod.node_name and pod.active})
    nodes = [await client.get(NODES, name) for name in node_names[:_MAX_INSTANCES_READ]]
    return await _describe(gateway, (node.provider_id for node in nodes if node))


def group_ids_of(instance: Record) -> tuple[str, ...]:
    return tuple(sorted(group["GroupId"] for group in instance.get("SecurityGroups", ())))


def with_cluster_tag(groups: Iterable[Record], cluster_name: str) -> list[str]:
    """The load balancer controller refuses a node that has more than one such group."""
    return [group["GroupId"] for group in groups if f"kubernetes.io/cluster/{cluster_name}" in tags_of(group)]


def _by_id(ids: Iterable[str]) -> list[Json]:
    return [{"id": selected} for selected in sorted(ids)]


async def _describe(gateway: Gateway, provider_ids: Iterable[str]) -> list[Record]:
    instance_ids = sorted(filter(None, map(names.instance_id, provider_ids)))[:_MAX_INSTANCES_READ]
    if not instance_ids:
        return []
    wanted = filters({"instance-id": instance_ids, "instance-state-name": ["running"]})
    reservations = await gateway.list_all(operations.DESCRIBE_INSTANCES, Filters=wanted)
    return [instance for reservation in reservations for instance in reservation["Instances"]]


async def _subnets_of(gateway: Gateway, cluster_name: str, instances: Sequence[Record]) -> list[str]:
    """Two nodes show only two zones, and their managed node group knows the rest."""
    subnet_ids = {instance["SubnetId"] for instance in instances}
    for group in sorted({tags_of(instance).get(_NODE_GROUP_TAG, "") for instance in instances} - {""}):
        answer = await gateway.call(
            operations.DESCRIBE_NODEGROUP, clusterName=cluster_name, nodegroupName=group
        )
        subnet_ids.update(answer["nodegroup"]["subnets"])
    return sorted(subnet_ids)


async def _groups_of(gateway: Gateway, cluster: Record, instances: Sequence[Record]) -> list[str]:
    """The commonest set, since a union could double the cluster's tag. Of doubled groups, the cluster's own goes."""
    ((group_ids, _),) = Counter(sorted(map(group_ids_of, instances))).most_common(1)
    groups = await gateway.list_all(
        operations.DESCRIBE_SECURITY_GROUPS, Filters=filters({"group-id": group_ids})
    )
    doubled = len(with_cluster_tag(groups, cluster["name"])) > 1
    primary = cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]
    return [group_id for group_id in group_ids if not (doubled and group_id == primary)]


async def _control_plane_network(gateway: Gateway, cluster: Record) -> Network:
    network = cluster["resourcesVpcConfig"]
    subnets = await gateway.list_all(
        operations.DESCRIBE_SUBNETS, Filters=filters({"subnet-id": network["subnetIds"]})
    )
    private = [subnet for subnet in subnets if not subnet.get("MapPublicIpOnLaunch")]
    return Network(
        sorted(subnet["SubnetId"] for subnet in private or subnets), [network["clusterSecurityGroupId"]]
    )


async def _node_role(gateway: Gateway, cluster_name: str) -> str:
    roles: set[str] = set()
    for name in await gateway.list_all(operations.LIST_NODEGROUPS, clusterName=cluster_name):
        answer = await gateway.call(
            operations.DESCRIBE_NODEGROUP, clusterName=cluster_name, nodegroupName=name
        )
        roles.add(answer["nodegroup"]["nodeRole"].rpartition("/")[2])
    if len(roles) != 1:
        found = f"its node groups use {', '.join(sorted(roles))}" if roles else "it has no managed node group"
        raise CloudError(f"name the IAM role for {cluster_name}'s nodes: {found}", "RoleNotFound")
    return roles.pop()
