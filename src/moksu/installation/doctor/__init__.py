"""`moksu doctor`: examines an installation, and changes nothing.

It runs with a person's credentials or, under `kubectl exec`, with the controller's. Either may be barred
from something, so a check that cannot look is skipped, never passed, and never stops the others.
"""

from collections.abc import AsyncIterator

from moksu.api.class_kinds.ec2 import EC2
from moksu.api.errors import InputError, MoksuError
from moksu.installation.doctor import (
    account_checks,
    cluster_checks,
    descheduler_check,
    network_checks,
    permission_checks,
)
from moksu.installation.doctor.subject import DoctorSubject
from moksu.kube.errors import Forbidden
from moksu.providers.aws import operations
from moksu.providers.aws.gateway import AwsError, Gateway
from moksu.providers.findings import Finding, failed, skipped

_CLUSTER_CHECKS = {
    "crds": cluster_checks.crds,
    "controller": cluster_checks.controller,
    "rbac": cluster_checks.rbac,
    "pools": cluster_checks.pools,
    "autoscalers": cluster_checks.other_autoscalers,
    "descheduler": descheduler_check.descheduler,
}
_AWS_CHECKS = {
    "iam": permission_checks.iam,
    "tags": account_checks.tags,
    "routes": network_checks.routes,
    "security-groups": network_checks.security_groups,
    "node-access": account_checks.node_access,
    "queue": account_checks.queue,
    "spot": account_checks.spot_role,
}
_AS_ADMINISTRATOR = "run `moksu doctor` with an administrator's kubeconfig and cloud credentials"


async def examine(subject: DoctorSubject) -> AsyncIterator[tuple[str, Finding]]:
    """Each finding, with the name of its check."""
    for name, check in _CLUSTER_CHECKS.items():
        async for finding in _guarded(check(subject)):
            yield name, finding
    for name, declared in subject.provider.checks.items():
        async for finding in _guarded(declared(subject)):
            yield name, finding
    if subject.provider.node_class is not EC2:
        return
    account = await _reach_account(subject)
    if isinstance(account, Finding):
        yield "aws", account
        return
    for name, aws_check in _AWS_CHECKS.items():
        async for finding in _guarded(aws_check(subject, account)):
            yield name, finding


async def _guarded(findings: AsyncIterator[Finding]) -> AsyncIterator[Finding]:
    try:
        async for finding in findings:
            yield finding
    except Forbidden as error:
        yield skipped(error.message, _AS_ADMINISTRATOR)
    except MoksuError as error:
        if isinstance(error, AwsError) and error.denied:
            yield skipped(f"these credentials lack {error.missing_action}", _AS_ADMINISTRATOR)
        else:
            yield failed(str(error), "mend that, and run `moksu doctor` again")


async def _reach_account(subject: DoctorSubject) -> Gateway | Finding:
    cluster = subject.settings.aws.cluster_name
    if not cluster:
        return skipped("no cluster name is set, so AWS was not checked", "on EKS, pass --cluster-name")
    try:
        gateway = Gateway(subject.region)
    except InputError as error:
        return failed(str(error), "pass --region, or correct the AWS configuration")
    try:
        await gateway.call(operations.DESCRIBE_CLUSTER, name=cluster)
    except AwsError as error:
        if error.not_found and not subject.settings.aws.cluster_endpoint:
            return failed(
                f"this account has no EKS cluster {cluster} in {gateway.region}",
                "correct settings.clusterName, or pick the cluster's account and region",
            )
        if not error.not_found and not error.denied:
            return failed(
                str(error),
                "sign in to AWS. In the controller's pod: see that its ServiceAccount has a role and that the "
                "Pod Identity agent runs, then restart it",
            )
    return gateway
