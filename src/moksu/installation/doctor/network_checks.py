"""Doctor's checks of the network that each class puts its nodes in: a way out, and a way to DNS."""

from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from ipaddress import IPv4Network

from moksu.api.nodeclass import EC2NodeClass
from moksu.installation.doctor.subject import DoctorSubject
from moksu.providers.aws import operations
from moksu.providers.aws.classes import discovery
from moksu.providers.aws.classes.network import find_security_groups, find_subnets
from moksu.providers.aws.classes.resolved import Unresolved
from moksu.providers.aws.gateway import Gateway, Record, filters
from moksu.providers.aws.operations import Operation
from moksu.providers.findings import Finding, failed, ok, warning

_DESCRIBE_ROUTE_TABLES = Operation("ec2", "DescribeRouteTables", "RouteTables")
_DESCRIBE_VPC_ENDPOINTS = Operation("ec2", "DescribeVpcEndpoints", "VpcEndpoints")

_NEEDED_ENDPOINTS = ("ec2", "ecr.api", "ecr.dkr", "s3")
_DNS_PORT = 53


async def routes(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    async for node_class, subnets, _ in _networks(subject, gateway):
        in_vpc = filters({"vpc-id": {subnet["VpcId"] for subnet in subnets}})
        tables = await gateway.list_all(_DESCRIBE_ROUTE_TABLES, Filters=in_vpc)
        closed = [subnet["SubnetId"] for subnet in subnets if not _has_way_out(subnet, tables, node_class)]
        if not closed:
            yield ok(f"EC2NodeClass {node_class.name}: each subnet has a route out")
            continue
        endpoints = await gateway.list_all(_DESCRIBE_VPC_ENDPOINTS, Filters=in_vpc)
        services = [
            endpoint["ServiceName"] for endpoint in endpoints if endpoint["State"].lower() == "available"
        ]
        missing = [
            name for name in _NEEDED_ENDPOINTS if not any(found.endswith(f".{name}") for found in services)
        ]
        about = f"EC2NodeClass {node_class.name}: there is no route out of {', '.join(closed)}"
        if not missing:
            yield ok(f"{about}, but the VPC has endpoints for {', '.join(_NEEDED_ENDPOINTS)}")
            continue
        # A proxy, or endpoints in another VPC, cannot be seen from here, but nodes that have joined can.
        yield (warning if _has_joined(subject, node_class) else failed)(
            f"{about}, and the VPC has no endpoint for {', '.join(missing)}, so nodes there may never join",
            "select the subnets of the cluster's other nodes, not the control plane's; or add a route or the endpoints",
        )


async def security_groups(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    cluster = subject.settings.aws.cluster_name
    servers = await discovery.dns_instances(subject.client, gateway)
    server_groups = {
        ids: await _describe_groups(gateway, ids) for ids in set(map(discovery.group_ids_of, servers))
    }
    async for node_class, subnets, groups in _networks(subject, gateway):
        about = f"EC2NodeClass {node_class.name}"
        if len(doubled := discovery.with_cluster_tag(groups, cluster)) > 1:
            yield warning(
                f"{about}: {' and '.join(doubled)} both have the tag kubernetes.io/cluster/{cluster}, "
                "so the load balancer controller cannot register its nodes or their pods",
                "select only the one that the cluster's other nodes have",
            )
        own_ids = {group["GroupId"] for group in groups}
        shut = sorted(ids for ids, found in server_groups.items() if not _admits_dns(found, own_ids, subnets))
        if shut:
            yield failed(
                f"{about}: its pods cannot reach CoreDNS, whose nodes' groups ({', '.join(shut[0])}) "
                f"do not let {', '.join(sorted(own_ids))} in on port {_DNS_PORT}",
                f"select {', '.join(shut[0])} in securityGroupSelectorTerms, or add rules for TCP and UDP",
            )
        elif servers:
            yield ok(f"{about}: the nodes that run CoreDNS let its nodes in")
        else:
            yield ok(f"{about}: no EC2 node runs CoreDNS, so there is no group to be let in by")


async def _networks(
    subject: DoctorSubject, gateway: Gateway
) -> AsyncIterator[tuple[EC2NodeClass, list[Record], list[Record]]]:
    """Each class with its subnets and groups. The `tags` check reports a class that finds none."""
    for node_class in subject.objects.classes:
        try:
            subnets = await find_subnets(gateway, node_class.spec)
            groups = await find_security_groups(gateway, node_class.spec)
        except Unresolved:
            continue
        by_id = filters({"subnet-id": [subnet.id for subnet in subnets]})
        yield (
            node_class,
            await gateway.list_all(operations.DESCRIBE_SUBNETS, Filters=by_id),
            await _describe_groups(gateway, [group.id for group in groups]),
        )


async def _describe_groups(gateway: Gateway, ids: Sequence[str]) -> list[Record]:
    return await gateway.list_all(operations.DESCRIBE_SECURITY_GROUPS, Filters=filters({"group-id": ids}))


def _has_joined(subject: DoctorSubject, node_class: EC2NodeClass) -> bool:
    own = (claim for claim in subject.objects.claims if claim.spec.node_class_ref.name == node_class.name)
    return any(claim.is_true("Initialized") for claim in own)


def _has_way_out(subnet: Record, tables: Sequence[Record], node_class: EC2NodeClass) -> bool:
    """An internet gateway serves only instances with a public address."""
    public = node_class.spec.associate_public_ip_address
    if public is None:
        public = subnet.get("MapPublicIpOnLaunch", False)
    return any(
        route.get("DestinationCidrBlock") == "0.0.0.0/0"
        and route.get("State") != "blackhole"
        and (public or not route.get("GatewayId", "").startswith("igw-"))
        for route in _routes_of(subnet, tables)
    )


def _routes_of(subnet: Record, tables: Sequence[Record]) -> list[Record]:
    """A subnet without a table of its own uses its VPC's main one."""
    links = [
        (link, table)
        for table in tables
        if table["VpcId"] == subnet["VpcId"]
        for link in table.get("Associations", ())
    ]
    own = [table for link, table in links if link.get("SubnetId") == subnet["SubnetId"]]
    main = [table for link, table in links if link.get("Main")]
    return [route for table in (own or main) for route in table.get("Routes", ())]


def _admits_dns(
    groups: Sequence[Record], client_group_ids: Collection[str], subnets: Sequence[Record]
) -> bool:
    """A prefix list is taken to admit them, since its entries are not read."""
    for protocol in (("udp", "17"), ("tcp", "6")):
        rules = list(_dns_rules(groups, protocol))
        trusted = {pair.get("GroupId") for rule in rules for pair in rule.get("UserIdGroupPairs", ())}
        if not trusted.isdisjoint(client_group_ids) or any(rule.get("PrefixListIds") for rule in rules):
            continue
        ranges = [
            IPv4Network(source["CidrIp"], strict=False)
            for rule in rules
            for source in rule.get("IpRanges", ())
        ]
        blocks = [IPv4Network(subnet["CidrBlock"]) for subnet in subnets if "CidrBlock" in subnet]
        if not all(any(block.subnet_of(allowed) for allowed in ranges) for block in blocks):
            return False
    return True


def _dns_rules(groups: Sequence[Record], protocol: Collection[str]) -> Iterator[Record]:
    for group in groups:
        for rule in group.get("IpPermissions", ()):
            if rule["IpProtocol"] == "-1" or (
                rule["IpProtocol"] in protocol and rule["FromPort"] <= _DNS_PORT <= rule["ToPort"]
            ):
                yield rule
