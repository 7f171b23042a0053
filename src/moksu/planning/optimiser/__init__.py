"""The cheapest nodes for groups of pods: a cutting-stock solver and its problem. It knows no Kubernetes."""

from moksu.planning.optimiser.bridge import optimise

__all__ = ["optimise"]
