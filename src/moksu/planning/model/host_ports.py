"""The host ports that a pod holds."""

from typing import NamedTuple

from moksu.api.podspec import PodSpec

EVERY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str

    def __str__(self) -> str:
        return f"{self.port}/{self.protocol}"


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    """Sidecars hold their ports, and other init containers do not. On the host's network every port counts."""
    return tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or EVERY_ADDRESS)
        for container in (
            *spec.containers,
            *(container for container in spec.init_containers if container.is_sidecar),
        )
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )
