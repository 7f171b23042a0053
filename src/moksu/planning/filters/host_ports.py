"""Host ports: two pods clash on the same port and protocol, unless both name different addresses."""

from collections.abc import Iterable

from moksu.planning.model.host_ports import EVERY_ADDRESS, HostPort


def clash(wanted: Iterable[HostPort], taken: tuple[HostPort, ...]) -> HostPort | None:
    """The first wanted port that is not free."""
    for one in wanted:
        for other in taken:
            if one[:2] == other[:2] and (one == other or EVERY_ADDRESS in (one.address, other.address)):
                return one
    return None
