"""The controller's IAM policy, and as much of IAM's evaluation as that policy uses."""

import json
from fnmatch import fnmatchcase
from string import Template

import yaml

from tests.awsbed.bed import REGION
from tests.awsbed.images import ACCOUNT
from tests.awsbed.listing import tags_of
from tests.deploy.helm import DEPLOY

_OPERATORS = {
    "StringEquals": lambda value, wanted: value in wanted,
    "StringEqualsIfExists": lambda value, wanted: value is None or value in wanted,
    "StringLike": lambda value, wanted: value is not None and _matches(value, wanted),
    "ForAllValues:StringEquals": lambda values, wanted: set(values or ()) <= set(wanted),
}


def controller_policy(cluster):
    """Filled in as the module does it, for a node role and a queue that are named after the cluster."""
    text = Template((DEPLOY / "terraform/policies/controller.yaml").read_text()).substitute(
        partition="aws",
        region=REGION,
        account_id=ACCOUNT,
        cluster=cluster,
        cluster_arn=_arn("eks", f"cluster/{cluster}"),
        queue_arn=_arn("sqs", cluster),
        node_role_arns=json.dumps([f"arn:aws:iam::{ACCOUNT}:role/{cluster}"]),
        parameter_arns=json.dumps([f"arn:aws:ssm:{REGION}::parameter/aws/service/*"]),
    )
    return yaml.safe_load(text)


def allows(policy, action, resource, context):
    context = {"aws:RequestedRegion": REGION, **context}
    return any(
        action in statement["Action"]
        and _matches(resource, _listed(statement["Resource"]))
        and all(
            _OPERATORS[operator](context.get(key), _listed(wanted))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
        for statement in policy["Statement"]
    )


def on_ec2(kind, *, requested=None, present=None):
    """A resource and its context: the tags that a request sets, and those that it has."""
    return _arn("ec2", f"{kind}/x"), _tag_context(requested or {}, present or {})


def checks_of(calls, bed):
    """What IAM is asked about each call, as (action, resource, context)."""
    made = {}  # the parameters that each launch template and instance profile was created with
    for call in calls:
        name = call.parameters.get("LaunchTemplateName") or call.parameters.get("InstanceProfileName")
        if call.action in ("ec2:CreateLaunchTemplate", "iam:CreateInstanceProfile"):
            made[name] = call.parameters
        service = call.action.partition(":")[0]
        if service == "ec2":
            yield from _ec2_checks(call.action, call.parameters, made, bed)
        elif service == "iam":
            yield from _iam_checks(call.action, call.parameters, made.get(name, {}))
        else:
            yield call.action, _other_resource(call), {}


def _ec2_checks(action, parameters, made, bed):
    def template_tags(name):
        return _specified_tags(made[name]).get("launch-template", {})

    if action == "ec2:CreateLaunchTemplate":
        yield from _creations(action, ["launch-template"], _specified_tags(parameters))
    elif action in ("ec2:CreateFleet", "ec2:RunInstances"):
        named = [each["LaunchTemplateSpecification"] for each in parameters.get("LaunchTemplateConfigs", ())]
        for name in (each["LaunchTemplateName"] for each in named or [parameters["LaunchTemplate"]]):
            # A request that describes its own interfaces is not counted on to inherit the template's tags.
            inherited = {} if "NetworkInterfaces" in parameters else made[name]["LaunchTemplateData"]
            tags = _specified_tags(inherited) | _specified_tags(parameters)
            yield action, *on_ec2("launch-template", present=template_tags(name))
            yield from _creations("ec2:RunInstances", ["instance", "volume", "network-interface"], tags)
            yield from _creations(action, ["fleet"] if named else [], tags)
    elif action == "ec2:DeleteLaunchTemplate":
        yield action, *on_ec2("launch-template", present=template_tags(parameters["LaunchTemplateName"]))
    elif action in ("ec2:CreateTags", "ec2:TerminateInstances"):
        for instance in parameters.get("Resources") or parameters["InstanceIds"]:
            yield (
                action,
                *on_ec2(
                    "instance", requested=tags_of(parameters), present=bed.instances.by_id[instance].tags
                ),
            )
    else:
        yield action, "*", {}


def _creations(action, kinds, tags):
    for kind in kinds:
        resource, context = on_ec2(kind, requested=tags.get(kind))
        yield action, resource, context
        yield "ec2:CreateTags", resource, context | {"ec2:CreateAction": action.partition(":")[2]}


def _iam_checks(action, form, created):
    tags = {
        value: created[key.replace(".Key", ".Value")]
        for key, value in created.items()
        if key.endswith(".Key")
    }
    profile = f"arn:aws:iam::{ACCOUNT}:instance-profile{created.get('Path', '/')}x"
    if action == "iam:CreateInstanceProfile":
        yield action, profile, _tag_context(tags, {})
        yield "iam:TagInstanceProfile", profile, _tag_context(tags, tags)
    else:
        yield action, profile, _tag_context({}, tags)
    if action == "iam:AddRoleToInstanceProfile":
        role = f"arn:aws:iam::{ACCOUNT}:role/{form['RoleName']}"
        yield "iam:PassRole", role, {"iam:PassedToService": "ec2.amazonaws.com"}


def _other_resource(call):
    parameters = call.parameters
    match call.action.partition(":")[0]:
        case "ssm":
            return f"arn:aws:ssm:{REGION}::parameter{parameters['Name']}"
        case "sqs":
            return _arn("sqs", parameters.get("QueueName") or parameters["QueueUrl"].rpartition("/")[2])
        case "eks":
            return _arn("eks", f"cluster/{parameters['name']}")
    return "*"


def _specified_tags(parameters):
    return {each["ResourceType"]: tags_of(each) for each in parameters.get("TagSpecifications", ())}


def _tag_context(requested, present):
    return {
        "aws:TagKeys": list(requested),
        **{f"aws:RequestTag/{key}": value for key, value in requested.items()},
        **{f"aws:ResourceTag/{key}": value for key, value in present.items()},
    }


def _arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def _listed(value):
    return value if isinstance(value, list) else [value]


def _matches(value, patterns):
    return any(fnmatchcase(value, pattern) for pattern in patterns)
