"""Kubelet's own last check on a pod, which catches any scheduler that binds a pod where it cannot run.

It shares no code with the planner, so that it can find the planner's mistakes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moksu.api.core import NO_EXECUTE, Node, tolerates
from moksu.api.pod import Pod
from moksu.api.podspec import ContainerPort

_EVERY_ADDRESS = ("", "0.0.0.0")


class KubeletRejection(NamedTuple):
    reason: str
    message: str


def rejection_of(pod: Pod, node: Node, running: Sequence[Pod]) -> KubeletRejection | None:
    allocatable = node.allocatable
    for name, amount in pod.requests.items():
        used, room = sum(other.requests.get(name, 0) for other in running), allocatable.get(name, 0)
        if used + amount > room:
            is_unregistered_device = "/" in name and not room
            reason = "UnexpectedAdmissionError" if is_unregistered_device else f"OutOf{name}"
            return KubeletRejection(reason, f"it needs {amount} of {name}, and {used} of {room} are in use")
    required = pod.spec.affinity.node_affinity.required
    if not pod.spec.node_selector.items() <= node.labels.items():
        return KubeletRejection("NodeAffinity", "the node does not match its node selector")
    if required and not required.matches(node.labels, node.name):
        return KubeletRejection("NodeAffinity", "the node does not match its node affinity")
    for taint in node.spec.taints:
        if taint.effect == NO_EXECUTE and not pod.is_static and not tolerates(pod.spec.tolerations, taint):
            return KubeletRejection("TaintToleration", f"it does not tolerate {taint}")
    for port in _host_ports(pod):
        if any(_clash(port, taken) for other in running for taken in _host_ports(other)):
            return KubeletRejection("NodePorts", f"host port {port.host_port} is in use")
    return None


def _host_ports(pod: Pod) -> Iterator[ContainerPort]:
    sidecars = (container for container in pod.spec.init_containers if container.is_sidecar)
    for container in (*pod.spec.containers, *sidecars):
        yield from (port for port in container.ports if port.host_port)


def _clash(one: ContainerPort, other: ContainerPort) -> bool:
    same_address = (
        one.host_ip == other.host_ip or one.host_ip in _EVERY_ADDRESS or other.host_ip in _EVERY_ADDRESS
    )
    return same_address and (one.host_port, one.protocol) == (other.host_port, other.protocol)
