"""Doctor's checks of the controller's IAM role: that it has one, and what dry runs say it may do.

Nothing here changes anything: every call that could is sent with `DryRun`.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator

from moksu.api import labels
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.resources import untyped
from moksu.installation.doctor.subject import DoctorSubject, InstalledWorkload
from moksu.kube.errors import Forbidden
from moksu.providers.aws import names, operations
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.class_capacity import image_for
from moksu.providers.aws.catalog.offline import class_types
from moksu.providers.aws.classes.trials import trial_for_pool, trial_without_pool
from moksu.providers.aws.gateway import AwsError, Gateway, Record, filters, tag_list
from moksu.providers.aws.launch.template_data import block_devices, metadata_options
from moksu.providers.aws.operations import Operation
from moksu.providers.declaration import Offline
from moksu.providers.findings import Finding, failed, ok, skipped

Probe = tuple[Operation, Record]

_CALLER = Operation("sts", "GetCallerIdentity")
_LIST_ASSOCIATIONS = Operation("eks", "ListPodIdentityAssociations")
_DESCRIBE_ASSOCIATION = Operation("eks", "DescribePodIdentityAssociation")
_SERVICE_ACCOUNTS = untyped("v1", "ServiceAccount", "serviceaccounts", namespaced=True)
_IRSA_ROLE = "eks.amazonaws.com/role-arn"
_PROBE = "moksu-doctor"


async def iam(subject: DoctorSubject, gateway: Gateway) -> AsyncIterator[Finding]:
    caller = (await gateway.call(_CALLER))["Arn"]
    if controller := subject.controller:
        role = await _role_of(subject, gateway, controller)
        if role == "":
            yield failed(
                f"the ServiceAccount {controller.namespace}/{controller.account} has no IAM role",
                f"apply the Terraform module, add a Pod Identity association, or annotate it with {_IRSA_ROLE}",
            )
        elif role and f":assumed-role/{role.rpartition('/')[2]}/" not in caller:
            yield ok(f"the controller's role is {role}")
            yield skipped(f"dry runs would test {caller}, not the controller", subject.from_inside)
            return
    probes = [*_reads(subject, gateway.region), *await _changes(subject, gateway)]
    errors = await asyncio.gather(*(_refusal(gateway, *probe) for probe in probes))
    denied = sorted({error.missing_action for error in errors if error and error.denied})
    if denied:
        yield failed(
            f"{caller} lacks {', '.join(denied)}",
            "apply the Terraform module, or grant what deploy/terraform/policies/controller.yaml lists; "
            "then look for a permissions boundary or service control policy",
        )
    else:
        yield ok(f"{caller} was allowed {errors.count(None)} reads and dry runs")
    for error in errors:
        if error and not error.denied:
            yield skipped(f"no verdict, since {error}")


async def _role_of(subject: DoctorSubject, gateway: Gateway, controller: InstalledWorkload) -> str | None:
    """Empty if it has none, and None if that cannot be told, as with the controller's own credentials."""
    if (
        controller.variables.keys() & {"AWS_ROLE_ARN", "AWS_ACCESS_KEY_ID"}
        or "envFrom" in controller.pod["containers"][0]
    ):
        return controller.variables.get("AWS_ROLE_ARN")
    cluster = {"clusterName": subject.settings.aws.cluster_name}
    try:
        account = await subject.client.get(_SERVICE_ACCOUNTS, f"{controller.namespace}/{controller.account}")
        if account and _IRSA_ROLE in account.annotations:
            return account.annotations[_IRSA_ROLE]
        listing = await gateway.call(
            _LIST_ASSOCIATIONS, **cluster, namespace=controller.namespace, serviceAccount=controller.account
        )
        for each in listing["associations"]:
            answer = await gateway.call(_DESCRIBE_ASSOCIATION, **cluster, associationId=each["associationId"])
            return str(answer["association"]["roleArn"])
    except (Forbidden, AwsError):
        return None
    return ""


async def _refusal(gateway: Gateway, operation: Operation, parameters: Record) -> AwsError | None:
    try:
        if operation.service == "ec2":
            await gateway.dry_run(operation, **parameters)
        else:
            await gateway.call(operation, **parameters)
    except AwsError as error:
        # A read that finds nothing was still allowed.
        return None if error.not_found and not operation.mutates else error
    return None


def _reads(subject: DoctorSubject, region: str) -> Iterator[Probe]:
    settings = subject.settings.aws
    for operation in operations.OPERATIONS:
        if operation.service == "ec2" and not operation.mutates:
            yield operation, {"Owners": ["self"]} if operation is operations.DESCRIBE_IMAGES else {}
    yield operations.DESCRIBE_CLUSTER, {"name": settings.cluster_name}
    yield operations.GET_PARAMETER, {"Name": "/aws/service/bottlerocket/aws-k8s-1.34/x86_64/latest/image_id"}
    if settings.interruption_queue:
        yield operations.GET_QUEUE_URL, {"QueueName": settings.interruption_queue}
    if not settings.isolated_vpc:
        yield operations.GET_INSTANCE_PROFILE, {"InstanceProfileName": _PROBE}
        yield operations.LIST_INSTANCE_PROFILES, {"PathPrefix": "/karpenter/", "MaxItems": 1}
        if not region.startswith("us-gov-"):
            yield operations.GET_PRODUCTS, {"ServiceCode": "AmazonEC2", "MaxResults": 1}


async def _changes(subject: DoctorSubject, gateway: Gateway) -> list[Probe]:
    """A tag-scoped policy can be tried only on what has the tags, so some need a template or node to exist."""
    classes = [each for each in subject.objects.classes if _is_resolved(each)]
    tags = _tags(subject, classes[0] if classes else EC2NodeClass())
    template = {"LaunchTemplateName": _PROBE, "LaunchTemplateData": {"InstanceType": "m5.large"}}
    probes: list[Probe] = [(operations.CREATE_LAUNCH_TEMPLATE, template | _tagged(tags, "launch-template"))]
    probes += [(operations.RUN_INSTANCES, _launch(subject, each)) for each in classes]
    if classes and (template_name := await _own_template(subject, gateway)):
        probes.append((operations.CREATE_FLEET, _fleet(_placement(subject, classes[0]), template_name, tags)))
        probes.append((operations.DELETE_LAUNCH_TEMPLATE, {"LaunchTemplateName": template_name}))
    live = (claim for claim in subject.objects.claims if not claim.deleting)
    if instance := next(filter(None, (names.instance_id(claim.provider_id) for claim in live)), None):
        probes.append((operations.TERMINATE_INSTANCES, {"InstanceIds": [instance]}))
        probes.append((operations.CREATE_TAGS, {"Resources": [instance], "Tags": tag_list({"Name": _PROBE})}))
    return probes


async def _own_template(subject: DoctorSubject, gateway: Gateway) -> str | None:
    """A managed node group's template has the cluster's tag too, but no pool's."""
    cluster = subject.settings.aws.cluster_name
    own = filters({f"tag:{names.CLUSTER_TAG}": [cluster], "tag-key": [labels.NODE_POOL]})
    try:
        templates = await gateway.list_all(operations.DESCRIBE_LAUNCH_TEMPLATES, Filters=own)
    except AwsError:
        return None  # the dry run of this very call reports it
    return str(templates[0]["LaunchTemplateName"]) if templates else None


def _is_resolved(node_class: EC2NodeClass) -> bool:
    status = node_class.status
    return bool(status.amis and status.subnets and status.security_groups and status.instance_profile)


def _tags(subject: DoctorSubject, node_class: EC2NodeClass) -> dict[str, str]:
    return {**names.owner_tags(subject.settings.aws.cluster_name, node_class), labels.NODE_POOL: _PROBE}


def _tagged(tags: dict[str, str], *kinds: str) -> Record:
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": tag_list(tags)} for kind in kinds]}


def _placement(subject: DoctorSubject, node_class: EC2NodeClass) -> Record:
    """A policy may allow only some types, so this is one that a pool would launch, by the bundled catalog."""
    status = node_class.status
    types = class_types(node_class, Offline(catalog=bundled_catalog(), settings=subject.settings))
    pools = (pool for pool in subject.objects.pools if pool.node_class_name == node_class.name)
    trial = next(filter(None, (trial_for_pool(pool, types) for pool in pools)), None) or trial_without_pool(
        types
    )
    choice = trial[1][0] if trial else None
    in_zone = (subnet for subnet in status.subnets if choice and subnet.zone == choice.offering.zone)
    return {
        "ImageId": (choice and image_for(status.amis, choice.labels)) or status.amis[0].id,
        "InstanceType": choice.instance_type.name if choice else "m5.large",
        "SubnetId": next(in_zone, status.subnets[0]).id,
    }


def _launch(subject: DoctorSubject, node_class: EC2NodeClass) -> Record:
    return {
        **_placement(subject, node_class),
        **_tagged(_tags(subject, node_class), "instance", "volume", "network-interface"),
        "MinCount": 1,
        "MaxCount": 1,
        "SecurityGroupIds": [each.id for each in node_class.status.security_groups],
        "IamInstanceProfile": {"Name": node_class.status.instance_profile},
        "MetadataOptions": metadata_options(node_class.spec),
        "BlockDeviceMappings": block_devices(node_class.spec),
    }


def _fleet(placement: Record, template_name: str, tags: dict[str, str]) -> Record:
    template = {"LaunchTemplateName": template_name, "Version": "$Latest"}
    return {
        **_tagged(tags, "instance", "volume", "fleet"),
        "Type": "instant",
        "LaunchTemplateConfigs": [{"LaunchTemplateSpecification": template, "Overrides": [placement]}],
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": 1,
            "DefaultTargetCapacityType": labels.ON_DEMAND,
        },
    }
