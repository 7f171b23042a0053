"""What is being checked, and the facts about it that several rules share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from moksu.advice.check.matching import SelectorIndex
from moksu.advice.check.placement import PoolFit
from moksu.advice.check.pod_sets import PodSet, pod_sets
from moksu.advice.check.terraform import TerraformBlock
from moksu.api.core import Service
from moksu.api.exposure import Exposure, running_exposure
from moksu.api.fields import lookup
from moksu.api.meta import Object, ObjectMeta
from moksu.api.pod import Pod
from moksu.api.requirements import LabelSelector
from moksu.api.settings import Settings
from moksu.api.workloads import PodDisruptionBudget
from moksu.manifests.document import Document
from moksu.manifests.loading import Manifests
from moksu.planning.model.pod_protection import protection_of
from moksu.planning.snapshot import Snapshot

T = TypeVar("T", bound=Object)

_NOT_TRAFFIC = ("metric", "prom", "monitor", "telemetry")


@dataclass(frozen=True, eq=False)
class Coverage:
    """The pods that one PodDisruptionBudget selects."""

    document: Document
    pdb: PodDisruptionBudget
    whole: list[PodSet]
    """Those whose template it selects."""
    pods: Counter[PodSet | str]
    """The others, by workload: pods that were labelled after they were made, or that an operator owns."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    manifests: Manifests
    snapshot: Snapshot
    now: float
    settings: Settings
    from_cluster: bool
    terraform: Sequence[TerraformBlock] = ()
    has_unread_workloads: bool = False
    """Charts, releases or files in error may hold workloads that the rules do not see."""
    has_unread_pools: bool = False
    node_group_definitions: str = ""
    """The text of the Terraform files and eksctl configurations that define node groups."""

    @property
    def pod_sets(self) -> list[PodSet]:
        return self._pods[0]

    @cached_property
    def services(self) -> list[PodSet]:
        """The workloads that are meant to stay up."""
        return [each for each in self.pod_sets if each.replicated and not each.is_placeholder]

    @cached_property
    def placement(self) -> PoolFit:
        return PoolFit(self.snapshot, self.pod_sets, self.now, self.settings)

    @cached_property
    def templates(self) -> SelectorIndex[PodSet]:
        return SelectorIndex((each.namespace, each.labels, each) for each in self.pod_sets)

    def written(self, kind: type[T]) -> Iterator[tuple[Document, T]]:
        return ((document, obj) for document, obj in self.manifests.objects.items() if isinstance(obj, kind))

    @cached_property
    def live_pods(self) -> list[tuple[Pod, PodSet | str]]:
        """Each with its workload, or that workload's name where there is no template for it."""
        owned: list[tuple[Pod, PodSet | str]] = [(pod, each) for each in self.pod_sets for pod in each.pods]
        return owned + [(pod, pod.workload) for pod in self._pods[1]]

    @cached_property
    def sample_pods(self) -> dict[str, tuple[Pod, PodSet | str]]:
        """One of `live_pods` for each workload that has a controller."""
        return {pod.workload: (pod, owner) for pod, owner in self.live_pods if pod.controller}

    @cached_property
    def exposure(self) -> Exposure:
        return running_exposure((pod for pod, _ in self.live_pods), self.snapshot.nodes)

    @cached_property
    def coverages(self) -> list[Coverage]:
        live = SelectorIndex((pod.namespace, pod.labels, owner) for pod, owner in self.live_pods)
        found = []
        for document, pdb in self.written(PodDisruptionBudget):
            selector = pdb.spec.selector
            if selector == LabelSelector() and document.api_version == "policy/v1beta1":
                selector = None  # it came to mean every pod only in v1
            whole = self.templates.select(pdb.namespace, selector)
            others = Counter(live.select(pdb.namespace, selector))
            for each in whole:
                del others[each]
            found.append(Coverage(document, pdb, whole, others))
        return found

    @cached_property
    def budgets_of(self) -> dict[PodSet, list[Coverage]]:
        found: dict[PodSet, list[Coverage]] = {each: [] for each in self.pod_sets}
        for coverage in self.coverages:
            for each in (*coverage.whole, *coverage.pods):
                if isinstance(each, PodSet):
                    found[each].append(coverage)
        return found

    @cached_property
    def behind(self) -> dict[PodSet, list[Service]]:
        """The Services that balance traffic over each workload."""
        found = defaultdict(list)
        for document, service in self.written(Service):
            if service.spec.selector and _balances_traffic(document):
                selector = LabelSelector(match_labels=service.spec.selector)
                for each in self.templates.select(service.namespace, selector):
                    found[each].append(service)
        return dict(found)

    def is_protected(self, pod_set: PodSet) -> bool:
        """Whether an annotation keeps voluntary disruption away from a pod that has just started."""
        pod = Pod(metadata=ObjectMeta(annotations=dict(pod_set.annotations)))
        annotated = (each for each in pod_set.pods if each.annotations)
        return any(protection_of(each, self.now, self.settings) for each in (pod, next(annotated, pod)))

    @cached_property
    def _pods(self) -> tuple[list[PodSet], list[Pod]]:
        return pod_sets(self.manifests, self.snapshot)


def _balances_traffic(service: Document) -> bool:
    """A headless Service only names its pods, and a scrape that fails is simply repeated."""
    if lookup(service.body, "spec", "clusterIP") == "None":
        return False
    ports = lookup(service.body, "spec", "ports")
    names = [str(lookup(port, "name") or "") for port in ports] if isinstance(ports, list) else []
    for_scraping = names and all(any(word in name for word in _NOT_TRAFFIC) for name in names)
    return not (for_scraping or service.name.endswith("-metrics"))
