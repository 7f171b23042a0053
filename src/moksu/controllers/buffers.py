"""Tells each CapacityBuffer how large it is, and whether its room exists yet."""

from collections.abc import Container, Sequence
from functools import partial

from moksu.api.capacity import CapacityBuffer
from moksu.api.meta import Condition
from moksu.api.pod import Pod
from moksu.api.workloads import PodTemplate
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.kube.conditions import false, set_status, true
from moksu.planning.model.buffers import resolve_buffer
from moksu.planning.plan import Plan
from moksu.planning.snapshot import Snapshot

READY_FOR_PROVISIONING = "ReadyForProvisioning"
PROVISIONING = "Provisioning"


async def report(context: Context, snapshot: Snapshot, plan: Plan) -> None:
    await run_all(partial(_report, context, buffer, snapshot, plan) for buffer in snapshot.buffers.values())


async def _report(context: Context, buffer: CapacityBuffer, snapshot: Snapshot, plan: Plan) -> None:
    resolved = resolve_buffer(buffer, snapshot)
    if resolved.problem:
        reason = _unresolved_reason(buffer, snapshot)
        context.events.warning(buffer, reason, resolved.problem)
        conditions = [
            false(READY_FOR_PROVISIONING, reason, resolved.problem),
            false(PROVISIONING, "NotReadyForProvisioning", resolved.problem),
        ]
    else:
        conditions = [true(READY_FOR_PROVISIONING, "Resolved"), _provisioning(resolved.pods, plan)]
    template = _template(buffer, snapshot)
    fields = {
        "replicas": len(resolved.pods),
        "provisioningStrategy": buffer.spec.provisioning_strategy,
        "podTemplateRef": {"name": template.name} if template else None,
        "podTemplateGeneration": template.metadata.generation if template else None,
    }
    await set_status(context.client, buffer, context.clock.now(), conditions, fields=fields)


def _provisioning(pods: Sequence[Pod], plan: Plan) -> Condition:
    keys = {pod.key for pod in pods}
    if not keys:
        return false(PROVISIONING, "BufferEmpty", "The buffer asks for no pods")
    if keys <= {pod.key for placed in plan.on_nodes.values() for pod in placed}:
        return true(PROVISIONING, "FitsExistingCapacity")
    refusals = (group.reason for group in plan.unschedulable if group.pods[0].key in keys)
    return false(PROVISIONING, "RequiresNewCapacity", next(refusals, "Nodes are on their way"))


def _template(buffer: CapacityBuffer, snapshot: Snapshot) -> PodTemplate | None:
    reference = buffer.spec.pod_template_ref
    return snapshot.pod_templates.get(f"{buffer.namespace}/{reference.name}") if reference else None


def _unresolved_reason(buffer: CapacityBuffer, snapshot: Snapshot) -> str:
    if buffer.spec.pod_template_ref and not _template(buffer, snapshot):
        return "PodTemplateNotFound"
    if reference := buffer.spec.scalable_ref:
        by_kind: dict[str, Container[str]] = {
            "Deployment": snapshot.deployments,
            "StatefulSet": snapshot.stateful_sets,
            "ReplicaSet": snapshot.replica_sets,
        }
        workloads = by_kind.get(reference.kind)
        if workloads is not None and f"{buffer.namespace}/{reference.name}" not in workloads:
            return "ScalableRefNotFound"
    return "ResolutionFailed"
