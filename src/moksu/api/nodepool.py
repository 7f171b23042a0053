"""NodePool (`karpenter.sh/v1`): which nodes may be launched, and when they may be taken away."""

from moksu.api.meta import Condition, Model, Object
from moksu.api.nodeclaim import NodeClaimTemplateSpec
from moksu.api.quantity import Quantity

VALIDATION_SUCCEEDED = "ValidationSucceeded"
NODE_CLASS_READY = "NodeClassReady"
NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy"
READY_DEPENDS_ON = (VALIDATION_SUCCEEDED, NODE_CLASS_READY)

WHEN_EMPTY = "WhenEmpty"
WHEN_EMPTY_OR_UNDERUTILIZED = "WhenEmptyOrUnderutilized"
BALANCED = "Balanced"


class TemplateMeta(Model):
    """None and empty differ in the pool's hash."""

    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class NodeClaimTemplate(Model):
    metadata: TemplateMeta = TemplateMeta()
    spec: NodeClaimTemplateSpec


class Budget(Model):
    nodes: str = "10%"
    schedule: str | None = None
    duration: str | None = None
    reasons: tuple[str, ...] | None = None
    """None covers every reason, and empty covers none."""

    @property
    def allows_nothing(self) -> bool:
        return self.nodes.removesuffix("%").strip("0") == ""


class Disruption(Model):
    consolidation_policy: str = WHEN_EMPTY_OR_UNDERUTILIZED
    consolidate_after: str = "0s"
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(Model):
    template: NodeClaimTemplate
    disruption: Disruption = Disruption()
    limits: dict[str, Quantity] = {}
    weight: int | None = None
    replicas: int | None = None


class NodePoolStatus(Model):
    resources: dict[str, Quantity] = {}
    nodes: int = 0
    node_class_observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()


class NodePool(Object):
    spec: NodePoolSpec
    status: NodePoolStatus = NodePoolStatus()

    @property
    def node_class_name(self) -> str:
        return self.spec.template.spec.node_class_ref.name

    @property
    def is_static(self) -> bool:
        return self.spec.replicas is not None
