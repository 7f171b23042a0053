"""VerticalPodAutoscaler (`autoscaling.k8s.io/v1`), cut down to what its webhook gives a new pod.

Quantities are checked as they are decoded, so that a bad one costs only its own object.
"""

from moksu.api.core import ObjectReference
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.quantity import Quantity, parse_quantity, parse_resources

OFF = "Off"


class CpuBoost(Model):
    type: str = "Factor"
    factor: int = 1
    quantity: Quantity = 0

    def __post_init__(self) -> None:
        parse_quantity(self.quantity)


class StartupBoost(Model):
    cpu: CpuBoost | None = None


class ContainerPolicy(Model):
    container_name: str = ""
    mode: str = "Auto"
    min_allowed: dict[str, Quantity] = {}
    max_allowed: dict[str, Quantity] = {}
    controlled_resources: tuple[str, ...] | None = None
    controlled_values: str = "RequestsAndLimits"
    startup_boost: StartupBoost | None = None

    def __post_init__(self) -> None:
        parse_resources(self.min_allowed)
        parse_resources(self.max_allowed)


class ResourcePolicy(Model):
    container_policies: tuple[ContainerPolicy, ...] = ()


class UpdatePolicy(Model):
    update_mode: str = "Recreate"


class VerticalPodAutoscalerSpec(Model):
    target_ref: ObjectReference | None = None
    update_policy: UpdatePolicy = UpdatePolicy()
    resource_policy: ResourcePolicy = ResourcePolicy()
    startup_boost: StartupBoost | None = None


class ContainerRecommendation(Model):
    container_name: str = ""
    target: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        parse_resources(self.target)


class Recommendation(Model):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class VerticalPodAutoscalerStatus(Model):
    recommendation: Recommendation = Recommendation()


class VerticalPodAutoscaler(Object):
    spec: VerticalPodAutoscalerSpec = VerticalPodAutoscalerSpec()
    status: VerticalPodAutoscalerStatus = VerticalPodAutoscalerStatus()

    @property
    def sizes_pods(self) -> bool:
        boosts = (policy.startup_boost for policy in self.spec.resource_policy.container_policies)
        return self.spec.update_policy.update_mode != OFF or any((self.spec.startup_boost, *boosts))

    def policy_for(self, container_name: str) -> ContainerPolicy:
        policies = {policy.container_name: policy for policy in self.spec.resource_policy.container_policies}
        return policies.get(container_name) or policies.get("*") or ContainerPolicy()

    def target_for(self, container_name: str) -> dict[str, Quantity]:
        """Empty where the webhook leaves the container as it is."""
        policy = self.policy_for(container_name)
        if OFF in (self.spec.update_policy.update_mode, policy.mode):
            return {}
        controlled = policy.controlled_resources
        return {
            resource: amount
            for recommended in self.status.recommendation.container_recommendations
            if recommended.container_name == container_name
            for resource, amount in recommended.target.items()
            if controlled is None or resource in controlled
        }

    def boost_for(self, container_name: str) -> CpuBoost | None:
        policy = self.policy_for(container_name)
        boost = policy.startup_boost or self.spec.startup_boost
        return boost.cpu if boost and policy.mode != OFF else None
