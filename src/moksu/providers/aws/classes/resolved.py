"""A node class together with what its selectors name at present."""

from collections.abc import Mapping
from dataclasses import dataclass

from moksu.api.meta import Condition, is_true
from moksu.api.nodeclass import (
    AMI,
    CapacityReservation,
    EC2NodeClass,
    EC2NodeClassSpec,
    SecurityGroup,
    Subnet,
)
from moksu.providers.aws.catalog.class_capacity import PlacementGroup, image_for
from moksu.providers.aws.cluster import Cluster
from moksu.providers.base import CloudError

AMIS_READY = "AMIsReady"
SUBNETS_READY = "SubnetsReady"
SECURITY_GROUPS_READY = "SecurityGroupsReady"
INSTANCE_PROFILE_READY = "InstanceProfileReady"
RESERVATIONS_READY = "CapacityReservationsReady"
PLACEMENT_GROUP_READY = "PlacementGroupReady"
VALIDATION_SUCCEEDED = "ValidationSucceeded"


class Unresolved(CloudError):
    """AWS answered, and the answer does not let the class launch. `reason` goes into its condition."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedClass:
    """Compares by identity. A part may be relied on only while its condition is true."""

    node_class: EC2NodeClass
    cluster: Cluster | None = None
    hash: str = ""
    amis: tuple[AMI, ...] = ()
    subnets: tuple[Subnet, ...] = ()
    security_groups: tuple[SecurityGroup, ...] = ()
    instance_profile: str = ""
    reservations: tuple[CapacityReservation, ...] = ()
    placement_group: PlacementGroup | None = None
    conditions: tuple[Condition, ...] = ()

    @property
    def spec(self) -> EC2NodeClassSpec:
        return self.node_class.spec

    @property
    def problem(self) -> str | None:
        unmet = [condition for condition in self.conditions if condition.status != "True"]
        causes = [condition.message for condition in unmet if condition.reason != "DependenciesNotReady"]
        return "; ".join(dict.fromkeys(causes)) if unmet else None

    def require_cluster(self) -> Cluster:
        if self.cluster is None:
            raise CloudError("the cluster has not been described yet", "ClusterResolutionFailed")
        return self.cluster

    def knows(self, condition_type: str) -> bool:
        return is_true(self.conditions, condition_type)

    def describes(self, node_class: EC2NodeClass) -> bool:
        """False once the class has been edited or replaced."""
        own = self.node_class
        return (own.uid, own.metadata.generation) == (node_class.uid, node_class.metadata.generation)

    def image_for(self, type_labels: Mapping[str, str]) -> str | None:
        return image_for(self.amis, type_labels)
