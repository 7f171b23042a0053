"""Which pods moksu may bind itself. When in doubt, a pod is left to its scheduler."""

from moksu.api.pod import Pod
from moksu.api.podspec import DEFAULT_SCHEDULER


def can_bind(pod: Pod) -> bool:
    """Whether moksu can bind the pod, or the successor that its controller makes when it is evicted.

    Only a scheduler can have a generic ephemeral volume made or a resource claim allocated, and every successor
    needs new ones.
    """
    spec = pod.spec
    return (
        spec.scheduler_name == DEFAULT_SCHEDULER
        and not (spec.scheduling_gates or spec.resource_claims or pod.has_unknown_fields)
        and not any(volume.ephemeral is not None for volume in spec.volumes)
    )
