"""Workload controllers and disruption budgets, cut down to the fields that moksu reads."""

import msgspec

from moksu.api.meta import Condition, Model, Object, ObjectMeta
from moksu.api.podspec import PodSpec, VolumeClaimSpec
from moksu.api.requirements import LabelSelector


class PodTemplateSpec(Model):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class PodTemplate(Object):
    template: PodTemplateSpec = PodTemplateSpec()


class RollingUpdate(Model):
    max_surge: int | str = "25%"


class Strategy(Model):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class ClaimTemplate(Object):
    spec: VolumeClaimSpec = VolumeClaimSpec()


class WorkloadSpec(Model):
    """The union of the workload kinds' fields; each kind uses its own."""

    replicas: int = 1
    selector: LabelSelector | None = None
    template: PodTemplateSpec = PodTemplateSpec()
    strategy: Strategy = Strategy()
    paused: bool = False
    min_ready_seconds: int = 0
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class WorkloadStatus(Model):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    updated_replicas: int = 0
    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()


class Workload(Object):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class Deployment(Workload):
    pass


class ReplicaSet(Workload):
    pass


class StatefulSet(Workload):
    pass


class DaemonSet(Workload):
    pass


class Job(Workload):
    pass


class DisruptionBudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class DisruptionBudgetStatus(Model):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class PodDisruptionBudget(Object):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus | None = None
    """None in a manifest that no cluster has seen."""

    def covers(self, pod: Object) -> bool:
        selector = self.spec.selector
        return pod.namespace == self.namespace and selector is not None and selector.matches(pod.labels)
