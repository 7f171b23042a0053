"""What all Kubernetes objects share: metadata and conditions."""

from collections.abc import Iterable
from datetime import datetime

from moksu.api.model import Model

__all__ = ["Condition", "Model", "Object", "ObjectMeta", "OwnerReference", "find_condition", "is_true"]


class OwnerReference(Model):
    api_version: str = ""
    kind: str
    name: str
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()


class Condition(Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int | None = None

    @property
    def since(self) -> float:
        return self.last_transition_time.timestamp() if self.last_transition_time else 0.0


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type), None)


def is_true(conditions: Iterable[Condition], type: str) -> bool:
    return any(condition.type == type and condition.status == "True" for condition in conditions)


class Object(Model):
    metadata: ObjectMeta = ObjectMeta()
    unreadable: str = ""
    """The first field that had to be left out, and why. It exists only in memory."""

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-scoped object."""
        metadata = self.metadata
        return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations

    @property
    def created_at(self) -> float:
        created = self.metadata.creation_timestamp
        return created.timestamp() if created else 0.0

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def deleted_at(self) -> float | None:
        """When deletion was asked for; for a pod, when its grace period ends."""
        deleted = self.metadata.deletion_timestamp
        return deleted.timestamp() if deleted else None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Empty for a kind whose typed status has none."""
        return tuple(getattr(getattr(self, "status", None), "conditions", None) or ())

    def condition(self, type: str) -> Condition | None:
        return find_condition(self.conditions, type)

    def is_true(self, condition_type: str) -> bool:
        return is_true(self.conditions, condition_type)
