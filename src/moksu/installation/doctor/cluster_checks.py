"""Doctor's checks of the cluster. Each needs no more rights than the controller has, or says so."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from moksu.api import resources
from moksu.api.crds import all_crds
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.resources import Resource
from moksu.controllers import auto
from moksu.controllers.manager import watched_resources
from moksu.installation.doctor.subject import DoctorSubject, InstalledWorkload
from moksu.installation.rights import needed_rights
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden, NotFound
from moksu.kube.lease import is_moksu
from moksu.kube.rights import Right
from moksu.providers.findings import Finding, failed, ok, warning

_CUSTOM = (
    resources.NODE_POOLS,
    resources.NODE_CLAIMS,
    resources.NODE_OVERLAYS,
    resources.CAPACITY_BUFFERS,
)
_KARPENTER_LEASE = "karpenter-leader-election"
_STALE_LEASE_SECONDS = 60  # four times its duration, since this clock is not the leader's
_REVIEWS = "/apis/authorization.k8s.io/v1"
_REVIEWS_AT_ONCE = 4  # each one in flight costs a connection and its handshake


async def crds(subject: DoctorSubject) -> AsyncIterator[Finding]:
    classes = subject.provider.node_class.resource
    needed = [each for each in watched_resources(subject.settings, classes) if each in (*_CUSTOM, classes)]
    missing = [each for each in needed if not await _is_served(subject.client, each)]
    for each in missing:
        yield failed(
            f"the cluster does not serve {each.plural} in {each.api_version}",
            "upgrade the chart with crds.install=true, or run `moksu crds | kubectl apply --server-side -f -`. "
            "If an older Karpenter's CRDs are there, upgrade it to v1 first",
        )
    if not missing:
        yield ok(f"{', '.join(each.kind for each in needed)} are served")
    for crd in all_crds(subject.provider.node_class.definition):
        if pruned := await _pruned_status_fields(subject.client, crd):
            yield warning(
                f"the CRD {crd['metadata']['name']} is an old one, as of Karpenter v1.7 or earlier, "
                f"so the API server drops {', '.join(pruned)}",
                "upgrade Karpenter's CRDs, or run `moksu crds | kubectl apply --server-side --force-conflicts -f -`",
            )


async def _pruned_status_fields(client: Client, crd: Json) -> list[str]:
    """Read from the OpenAPI document, which, unlike the CRD, everyone may read."""
    spec, version = crd["spec"], crd["spec"]["versions"][0]
    if version["name"] != "v1":
        return []
    try:
        document = msgspec.json.decode(await client.request("GET", f"/openapi/v3/apis/{spec['group']}/v1"))
    except NotFound:
        return []
    name = ".".join([*reversed(spec["group"].split(".")), "v1", spec["names"]["kind"]])
    served = (
        document["components"]["schemas"]
        .get(name, {})
        .get("properties", {})
        .get("status", {})
        .get("properties")
    )
    written = version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
    return [f"status.{field}" for field in written if served and field not in served]


async def controller(subject: DoctorSubject) -> AsyncIterator[Finding]:
    deployment = subject.controller
    if deployment:
        ready = deployment.manifest.get("status", {}).get("readyReplicas", 0)
        message = f"{deployment} has {ready} of {deployment.replicas} replicas ready"
        fix = (
            f"see `kubectl -n {deployment.namespace} describe pods -l app.kubernetes.io/part-of=moksu`. Each "
            "replica needs a node of its own that moksu does not manage, spread over zones"
        )
        yield (
            failed(message, fix)
            if not ready
            else warning(message, fix)
            if ready < deployment.replicas
            else ok(message)
        )
    core = subject.settings.core
    if core.dry_run:
        yield warning(
            "this is a dry run, so moksu changes nothing", "set settings.dryRun=false to let it act"
        )
    elif not core.disable_leader_election:
        yield await _leader(subject)


async def _leader(subject: DoctorSubject) -> Finding:
    lease = await subject.client.get(resources.LEASES, subject.lease)
    holder = lease.spec.holder_identity if lease else None
    if holder and not is_moksu(holder):
        return warning(
            f"{holder} holds the Lease {subject.lease}, so moksu is standing by",
            "to let moksu take over, scale that autoscaler to zero",
        )
    renewed = lease.spec.renew_time if lease else None
    if holder and renewed and time.time() - renewed.timestamp() < _STALE_LEASE_SECONDS:
        return ok(f"{holder} holds the Lease {subject.lease}")
    fix = "read the controller's log" if subject.controller else "install the chart, or start `moksu run`"
    return failed(f"no controller is renewing the Lease {subject.lease}", fix)


async def rbac(subject: DoctorSubject) -> AsyncIterator[Finding]:
    deployment = subject.controller
    user = f"system:serviceaccount:{deployment.namespace}:{deployment.account}" if deployment else ""
    other = "" if user == await _own_name(subject.client) else user
    rights = needed_rights(subject.settings, subject.lease_namespace, subject.provider)
    allowed: list[bool] = []
    for start in range(0, len(rights), _REVIEWS_AT_ONCE):
        batch = rights[start : start + _REVIEWS_AT_ONCE]
        allowed += await asyncio.gather(*(_is_allowed(subject.client, other, right) for right in batch))
    denied = [right for right, granted in zip(rights, allowed, strict=True) if not granted]
    missing, dispensable = list(map(str, denied)), {kind.group for kind in resources.DISPENSABLE}
    who = user or "this kubeconfig's user"
    if missing:
        report = warning if all(right.group in dispensable for right in denied) else failed
        yield report(
            f"{who} may not {', '.join(missing)}",
            "upgrade the chart, which grants these, and change settings through its `settings` values",
        )
    else:
        yield ok(f"{who} has all {len(rights)} rights that these settings need")


async def pools(subject: DoctorSubject) -> AsyncIterator[Finding]:
    settings, objects = subject.settings, subject.objects
    if settings.auto.auto:
        key = f"{subject.lease_namespace}/{auto.TEARDOWN_MARKER}"
        marker = await subject.client.get(resources.CONFIG_MAPS, key)
        if marker and auto.TEARDOWN_STARTED in marker.data:
            yield failed(
                "`moksu teardown` has paused auto mode",
                f"kubectl -n {subject.lease_namespace} delete configmap {auto.TEARDOWN_MARKER}",
            )
        elif not any(each.name == auto.CLASS_NAME for each in objects.classes):
            yield failed(
                "auto mode has not made its node class",
                "the controller's log says what it could not discover; usually, set settings.autoNodeRole",
            )
    if not objects.pools:
        fix = "apply one, or set settings.auto=true" if subject.provider.auto_mode else "apply one"
        yield warning("there is no NodePool, so no node is launched", fix)
    everything: list[Object] = [*objects.classes, *objects.pools]
    unready = [each for each in everything if not each.is_true("Ready")]
    for each in unready:
        kind = resources.resource_of(each).kind
        causes = [
            f"{c.type}: {c.message or c.reason}"
            for c in each.conditions
            if c.status != "True" and c.type != "Ready"
        ]
        yield failed(
            f"{kind} {each.name} is not ready: {'; '.join(causes) or 'no controller has looked at it'}",
            f"mend what the other checks and `kubectl describe {kind.lower()} {each.name}` name",
        )
    if objects.pools and not unready:
        yield ok(f"ready: {', '.join(each.name for each in objects.pools)}, and their node classes")


async def other_autoscalers(subject: DoctorSubject) -> AsyncIterator[Finding]:
    daemon_sets = [InstalledWorkload(each) for each in await subject.client.list_raw(resources.DAEMON_SETS)]
    running = [
        each for each in (*subject.deployments, *daemon_sets) if each.replicas and each != subject.controller
    ]
    findings = [finding for each in running if (finding := _rivalry(subject, each))]
    if await subject.client.list(resources.NODES, labels="eks.amazonaws.com/compute-type=auto"):
        findings.append(
            warning("EKS Auto Mode runs nodes here, and may answer the same pods", "turn its pools off")
        )
    for finding in findings or [ok("no other autoscaler is running")]:
        yield finding


def _rivalry(subject: DoctorSubject, workload: InstalledWorkload) -> Finding | None:
    # The tag is left out: it may name anything.
    images = " ".join(re.sub(r"[:@][^/]*$", "", each.get("image", "")) for each in workload.pod["containers"])
    stop = f"kubectl -n {workload.namespace} scale deployment {workload.name} --replicas=0"
    if workload.is_moksu or re.search(r"karpenter(/controller)?( |$)", images):
        variables = workload.variables
        namespace = variables.get("LEADER_ELECTION_NAMESPACE") or workload.namespace
        lease = f"{namespace}/{variables.get('LEADER_ELECTION_NAME') or _KARPENTER_LEASE}"
        elects = variables.get("DISABLE_LEADER_ELECTION", "").lower() != "true"
        if subject.settings.core.dry_run or variables.get("MOKSU_DRY_RUN") == "true":
            return ok(f"{workload} runs too, and one of the two is a dry run")
        if elects and lease == subject.lease and not subject.settings.core.disable_leader_election:
            return warning(
                f"{workload} shares the Lease, so it takes over whenever moksu's leader stops", stop
            )
        return failed(
            f"{workload} does not share the Lease {subject.lease}, so both may act on the same nodes",
            f"set settings.leaderElectionNamespace={namespace} with election on in both, or {stop}",
        )
    if re.search(r"cluster-autoscaler[-\w]*( |$)", images):
        return warning(
            f"Cluster Autoscaler ({workload}) may answer the same pods", f"run `moksu migrate`, or {stop}"
        )
    if "aws-node-termination-handler" in images and subject.settings.aws.interruption_queue:
        return warning(
            f"{workload} drains on the same notices as moksu", "keep it off moksu's nodes, or remove it"
        )
    return None


async def _is_served(client: Client, resource: Resource[Any]) -> bool:
    try:
        listing = msgspec.json.decode(await client.request("GET", f"/apis/{resource.api_version}"))
    except NotFound:
        return False
    return any(each["name"] == resource.plural for each in listing["resources"])


async def _own_name(client: Client) -> str:
    try:
        answer = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    except (NotFound, Forbidden):  # served from Kubernetes 1.28
        return ""
    return str(msgspec.json.decode(answer)["status"]["userInfo"]["username"])


async def _is_allowed(client: Client, user: str, right: Right) -> bool:
    """Without a `user`, asks about this process, which anyone may."""
    plural, _, subresource = right.resource.partition("/")
    scope = {"group": right.group, "namespace": right.namespace, "name": right.name}
    spec: Json = {
        "resourceAttributes": {"verb": right.verb, "resource": plural, "subresource": subresource, **scope}
    }
    if user:
        groups = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{user.split(':')[2]}",
        ]
        spec |= {"user": user, "groups": groups}
    path = f"{_REVIEWS}/{'' if user else 'self'}subjectaccessreviews"
    return bool(
        msgspec.json.decode(await client.request("POST", path, body={"spec": spec}))["status"]["allowed"]
    )
