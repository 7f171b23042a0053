"""One number for how much room a pod takes."""

from moksu.api.pod import Pod
from moksu.api.quantity import CPU, MEMORY

# Clouds charge about as much for one CPU as for this much memory.
_BYTES_PER_CPU = 10 * 2**30


def size_of(pod: Pod) -> float:
    """Measures a pod's requests in CPUs."""
    requests = pod.requests
    return requests.get(CPU, 0) / 1000 + requests.get(MEMORY, 0) / _BYTES_PER_CPU


def eviction_order(pod: Pod) -> tuple[float, str]:
    """Large pods go first, so that their successors are placed while there is most room."""
    return -size_of(pod), pod.key
