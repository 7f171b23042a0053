"""Doctor's checks of what nodes need in the AWS account: tags, a way into the cluster, and the queue."""

import json
from collections.abc import AsyncIterator

from moksu.api import labels
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.resources import CONFIG_MAPS
from moksu.installation import aws_auth
from moksu.installation.doctor.subject import DoctorSubject
from moksu.providers.aws import names, operations
from moksu.providers.aws.classes.discovery import network_for_nodes
from moksu.providers.aws.classes.network import find_security_groups, find_subnets
from moksu.providers.aws.classes.resolved import Unresolved
from moksu.providers.aws.gateway import AwsError, Gateway, Record
from moksu.providers.aws.operations import Operation
from moksu.providers.findings import Finding, failed, ok, skipped, warning

_GET_ROLE = Operation("iam", "GetRole")
_DESCRIBE_ACCESS_ENTRY = Operation("eks", "DescribeAccessEntry")
_GET_QUEUE_ATTRIBUTES = Operation("sqs", "GetQueueAttributes")
_RULES_BY_TARGET = Operation("events", "ListRuleNamesByTarget", "RuleNames")
_DESCRIBE_RULE = Operation("events", "DescribeRule")

_FEW_ADDRESSES = 64
_LINUX_ENTRY, _WINDOWS_ENTRY = "EC2_LINUX", "EC2_WINDOWS"
_WINDOWS_GROUP = "eks:kube-proxy-windows"
_NEEDED_EVENTS = (
    "EC2 Spot Instance Interruption Warning",
    "EC2 Instance State-change Notification",
    "AWS Health Event",
)
_MODULE = "apply the Terraform module"


async def tags(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    cluster = subject.settings.aws.cluster_name
    tagging = f"aws ec2 create-tags --tags Key={names.DISCOVERY_TAG},Value={cluster} --resources ID…"
    for node_class in subject.objects.classes:
        about = f"EC2NodeClass {node_class.name}"
        try:
            subnets = await find_subnets(gateway, node_class.spec)
            groups = await find_security_groups(gateway, node_class.spec)
        except Unresolved as error:
            yield failed(f"{about}: {error}", f"correct the selector, or tag what it should find: {tagging}")
            continue
        zones = {each.zone for each in subnets}
        yield ok(
            f"{about} finds subnets in {', '.join(sorted(zones))}, and {', '.join(each.id for each in groups)}"
        )
        if full := [each.id for each, free in subnets.items() if free < _FEW_ADDRESSES]:
            message = f"{about}: fewer than {_FEW_ADDRESSES} addresses are free in {', '.join(full)}"
            yield warning(message, "select larger subnets: every pod takes an address")
    if not subject.objects.classes:
        described = (await gateway.call(operations.DESCRIBE_CLUSTER, name=cluster))["cluster"]
        network = await network_for_nodes(subject.client, gateway, described)
        yield ok(
            f"there is no class yet. To put nodes beside the cluster's own, select the subnets "
            f"{', '.join(network.subnet_ids)} and the security groups {', '.join(network.security_group_ids)}"
        )


async def node_access(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    roles = dict.fromkeys(filter(None, [subject.settings.auto.auto_node_role]), False)
    for node_class in subject.objects.classes:
        if role := node_class.spec.role.rpartition("/")[2] or await _role_in_profile(gateway, node_class):
            roles[role] = roles.get(role, False) or node_class.spec.family.startswith("Windows")
        else:
            yield failed(
                f"EC2NodeClass {node_class.name}: there is no instance profile "
                f"{node_class.spec.instance_profile} with a role",
                "create it, or name a role in spec.role instead",
            )
    for role, runs_windows in roles.items():
        yield await _access_of(subject, gateway, role, runs_windows)
    if not roles and not subject.objects.classes:
        yield skipped("no node class names a role yet")


async def _role_in_profile(gateway: Gateway, node_class: EC2NodeClass) -> str:
    name = node_class.spec.instance_profile
    answer = await _unless_absent(gateway, operations.GET_INSTANCE_PROFILE, InstanceProfileName=name)
    return next((each["RoleName"] for each in answer.get("InstanceProfile", {}).get("Roles", ())), "")


async def _access_of(subject: DoctorSubject, gateway: Gateway, role: str, runs_windows: bool) -> Finding:
    cluster = subject.settings.aws.cluster_name
    found = await _unless_absent(gateway, _GET_ROLE, RoleName=role)
    if not found:
        return failed(f"IAM has no role named {role}", f"{_MODULE}, and use its node_role_name output")
    arn = found["Role"]["Arn"]
    described = (await gateway.call(operations.DESCRIBE_CLUSTER, name=cluster))["cluster"]
    mode = (described.get("accessConfig") or {}).get("authenticationMode", "CONFIG_MAP")
    wanted = _WINDOWS_ENTRY if runs_windows else _LINUX_ENTRY
    create = f"aws eks create-access-entry --cluster-name {cluster} --principal-arn {arn} --type {wanted}"
    if mode != "CONFIG_MAP":
        answer = await _unless_absent(gateway, _DESCRIBE_ACCESS_ENTRY, clusterName=cluster, principalArn=arn)
        if (kind := answer.get("accessEntry", {}).get("type")) in (wanted, _WINDOWS_ENTRY):
            return ok(f"{role} has an access entry of type {kind}")
        if kind == _LINUX_ENTRY:
            return failed(
                f"{role}'s access entry is of type {kind}, so kube-proxy fails on its Windows nodes",
                "set windows_nodes = true in the module, and give Windows classes its windows_node_role_name",
            )
        if kind:  # An entry outranks aws-auth.
            return failed(
                f"{role}'s access entry is of type {kind}, so its nodes cannot join",
                f"delete it, then: {create}",
            )
    if mode != "API":
        mappings = await subject.client.get(CONFIG_MAPS, aws_auth.KEY)
        if mappings and aws_auth.maps_node_role(mappings, role):
            if runs_windows and not aws_auth.maps_node_role(mappings, role, _WINDOWS_GROUP):
                return failed(
                    f"aws-auth does not put {role} in {_WINDOWS_GROUP}, so kube-proxy fails on its Windows nodes",
                    "add that group to the role's mapping",
                )
            return ok(f"aws-auth maps {role} to system:nodes")
    fix = f"set the chart's awsAuth.nodeRoleArn={arn}" if mode == "CONFIG_MAP" else create
    return failed(f"nodes with the role {role} cannot join the cluster", fix)


async def queue(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    name = subject.settings.aws.interruption_queue
    if not name:
        yield warning(
            "no interruption queue is set, so Spot nodes go without a drain",
            f"{_MODULE}, or set settings.interruptionQueue",
        )
        return
    found = await _unless_absent(gateway, operations.GET_QUEUE_URL, QueueName=name)
    if not found:
        yield failed(
            f"there is no queue {name} in {gateway.region}",
            f"{_MODULE}, or correct settings.interruptionQueue",
        )
        return
    yield ok(f"the queue {name} exists")
    answer = await gateway.call(_GET_QUEUE_ATTRIBUTES, QueueUrl=found["QueueUrl"], AttributeNames=["All"])
    attributes = answer["Attributes"]
    if not _admits_events(attributes.get("Policy", "{}")):
        yield failed(
            f"the policy of {name} does not let EventBridge send",
            f"{_MODULE}, or allow events.amazonaws.com sqs:SendMessage",
        )
    patterns = await _patterns_into(gateway, attributes["QueueArn"])
    if unheard := [
        event
        for event in _NEEDED_EVENTS
        if not any(event in each.get("detail-type", [event]) for each in patterns)
    ]:
        yield failed(
            f"no enabled rule sends {name} these events: {', '.join(unheard)}",
            f"{_MODULE}, or add an EventBridge rule for each",
        )
    else:
        yield ok("EventBridge rules send it Spot, state-change and health events")


async def spot_role(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    for pool in subject.objects.pools:
        requirements = pool.spec.template.spec.requirements
        if all(each.admits(labels.SPOT) for each in requirements if each.key == labels.CAPACITY_TYPE):
            if await _unless_absent(gateway, _GET_ROLE, RoleName="AWSServiceRoleForEC2Spot"):
                yield ok("the account has Spot's service-linked role")
            else:
                yield failed(
                    f"NodePool {pool.name} allows Spot, but the account lacks Spot's service-linked role",
                    "set create_spot_service_linked_role = true, or: aws iam create-service-linked-role "
                    "--aws-service-name spot.amazonaws.com",
                )
            return


def _admits_events(policy: str) -> bool:
    statements = json.loads(policy).get("Statement", [])
    allowing = [
        each
        for each in (statements if isinstance(statements, list) else [statements])
        if each.get("Effect") == "Allow"
    ]
    principals = json.dumps([each.get("Principal") for each in allowing])
    return '"events.amazonaws.com"' in principals or '"*"' in principals


async def _patterns_into(gateway: Gateway, queue_arn: str) -> list[Record]:
    rules = [
        await gateway.call(_DESCRIBE_RULE, Name=name)
        for name in await gateway.list_all(_RULES_BY_TARGET, TargetArn=queue_arn)
    ]
    return [
        json.loads(each["EventPattern"])
        for each in rules
        if each["State"] != "DISABLED" and "EventPattern" in each
    ]


async def _unless_absent(gateway: Gateway, operation: Operation, **parameters: str) -> Record:
    try:
        return await gateway.call(operation, **parameters)
    except AwsError as error:
        if error.not_found:
            return {}
        raise
