"""A scenario's steps, checked against its manifests and catalog, as one stream of timed actions."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from moksu.advice.workloads import CRON_JOB, kind_of
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, shown, suggestion
from moksu.api.resources import (
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    REPLICA_SETS,
    STATEFUL_SETS,
    Resource,
    resource_for,
)
from moksu.api.text import read_text
from moksu.catalog.types import Catalog
from moksu.manifests.document import Document
from moksu.providers.simulated.faults import Offerings
from moksu.simulation.scenario import replica_csv
from moksu.simulation.scenario.actions import (
    Action,
    InterruptSpot,
    ReleaseImage,
    RollOut,
    SellOut,
    SetReplicas,
    StartJob,
)
from moksu.simulation.scenario.cron_jobs import cron_job_of
from moksu.simulation.scenario.format import DAY, Curve, ScenarioSpec, ScenarioStep, Span, parse_span

Timed = tuple[float, Action]

_ACTIONS = ("scale", "curve", "rollout", "csv", "job", "spotInterruption", "shortage", "zoneOutage", "newAMI")
_CURVE_STEP = "5m"
_SHORTEST_REPEAT_SECONDS = 10


def span_at(scenario: Document, path: FieldPath, span: Span) -> float:
    try:
        return parse_span(span)
    except InputError as error:
        raise scenario.error(path, str(error)) from None


class Timeline:
    """Making one raises InputError for the first mistake. Repeats are worked out only as they are played."""

    def __init__(
        self,
        scenario: Document,
        spec: ScenarioSpec,
        folder: Path,
        documents: Iterable[Document],
        catalog: Catalog,
        minimums: Mapping[str, int] | None = None,
    ) -> None:
        """`minimums` are those of pod autoscalers, by the label of the workload's document."""
        documents = list(documents)
        self.job_templates: list[Document] = []
        """The Jobs that run in bursts, and so not at the start."""
        self._scenario = scenario
        self._folder = folder
        self._catalog = catalog
        self._duration = span_at(scenario, ("spec", "duration"), spec.duration)
        self._scalable = _by_name(documents, (DEPLOYMENTS.kind, STATEFUL_SETS.kind, REPLICA_SETS.kind))
        self._rolling = _by_name(documents, (DEPLOYMENTS.kind, STATEFUL_SETS.kind, DAEMON_SETS.kind))
        self._minimums = minimums or {}
        run_seconds = span_at(scenario, ("spec", "cronJobRunFor"), spec.cron_job_run_for)
        cron_jobs = (
            cron_job_of(document, run_seconds) for document in documents if kind_of(document) == CRON_JOB
        )
        self._cron_jobs: list[Timed] = [(0, cron_job) for cron_job in cron_jobs if cron_job]
        self._jobs = _by_name(documents, (JOBS.kind,))
        self._steps = [
            self._compile(("spec", "timeline", index), step) for index, step in enumerate(spec.timeline)
        ]

    def actions(self, seed: int) -> Iterator[Timed]:
        streams = [step(random.Random(f"{seed} step {index}")) for index, step in enumerate(self._steps)]
        return heapq.merge(*streams, self._cron_jobs, key=lambda timed: timed[0])

    def _compile(self, path: FieldPath, step: ScenarioStep) -> Callable[[random.Random], Iterable[Timed]]:
        written = self._scenario.body["spec"]["timeline"][path[-1]]
        if sum(bool(written.get(name)) for name in _ACTIONS) != 1:
            raise self._scenario.error(path, f"needs exactly one of {', '.join(_ACTIONS)}")
        start, end, period = self._schedule(path, step)

        def moments() -> Iterator[float]:
            return takewhile(lambda moment: moment < end, count(start, period or math.inf))

        if curve := step.curve:
            return self._curve((*path, "curve"), curve, moments)
        if step.csv:
            samples = self._samples((*path, "csv"), step.csv)
            return lambda _: (
                (moment + offset, action)
                for moment in moments()
                for offset, action in samples
                if offset < min(period or math.inf, end - moment)
            )
        action = self._single(path, step)
        return lambda _: ((moment, action) for moment in moments())

    def _schedule(self, path: FieldPath, step: ScenarioStep) -> tuple[float, float, float | None]:
        start = self._span((*path, "at"), step.at)
        if start >= self._duration:
            raise self._scenario.error((*path, "at"), "is not before the end of the scenario")
        end = self._duration if step.until is None else self._span((*path, "until"), step.until)
        if end <= start:
            raise self._scenario.error((*path, "until"), "is not after at")
        every = _CURVE_STEP if step.curve and step.every is None else step.every
        period = None if every is None else self._span((*path, "every"), every)
        if period is not None and period < _SHORTEST_REPEAT_SECONDS:
            raise self._scenario.error((*path, "every"), f"must be at least {_SHORTEST_REPEAT_SECONDS}s")
        if period is None and step.until is not None and not step.csv:
            raise self._scenario.error((*path, "until"), "ends a repeat, so it needs every")
        return start, min(end, self._duration), period

    def _single(self, path: FieldPath, step: ScenarioStep) -> Action:
        if scale := step.scale:
            workload = self._find((*path, "scale", "workload"), scale.workload, self._scalable, "workload")
            return self._set_replicas(workload, scale.replicas)
        if rollout := step.rollout:
            workload = self._find((*path, "rollout", "workload"), rollout.workload, self._rolling, "workload")
            return RollOut(*_address(workload))
        if job := step.job:
            template = self._find((*path, "job", "name"), job.name, self._jobs, "Job")
            self.job_templates.append(template)
            return StartJob(template.body, job.pods, self._span((*path, "job", "runFor"), job.run_for))
        if spot := step.spot_interruption:
            self._check((*path, "spotInterruption", "zone"), spot.zone, self._catalog.zones, "zone")
            notice = self._span((*path, "spotInterruption", "notice"), spot.notice)
            return InterruptSpot(spot.percent / 100, spot.zone, notice)
        if short := step.shortage:
            types = [each.name for each in self._catalog.instance_types]
            self._check((*path, "shortage", "instanceType"), short.instance_type, types, "instance type")
            self._check((*path, "shortage", "zone"), short.zone, self._catalog.zones, "zone")
            offerings = Offerings(
                instance_type=short.instance_type, zone=short.zone, capacity_type=short.capacity_type
            )
            return SellOut(offerings, self._span((*path, "shortage", "for"), short.lasts))
        if outage := step.zone_outage:
            self._check((*path, "zoneOutage", "zone"), outage.zone, self._catalog.zones, "zone")
            seconds = self._span((*path, "zoneOutage", "for"), outage.lasts)
            return SellOut(Offerings(zone=outage.zone), seconds, ends_instances=True)
        return ReleaseImage()

    def _curve(
        self, path: FieldPath, curve: Curve, moments: Callable[[], Iterator[float]]
    ) -> Callable[[random.Random], Iterator[Timed]]:
        workload = self._find((*path, "workload"), curve.workload, self._scalable, "workload")
        peak = self._span((*path, "peakAt"), curve.peak_at)
        if curve.max < curve.min:
            raise self._scenario.error((*path, "max"), "is less than min")

        def follow(rng: random.Random) -> Iterator[Timed]:
            for moment in moments():
                height = (1 + math.cos(2 * math.pi * (moment - peak) / DAY)) / 2
                noise = 1 + rng.uniform(-1, 1) * curve.noise_percent / 100
                yield (
                    moment,
                    self._set_replicas(
                        workload, round((curve.min + height * (curve.max - curve.min)) * noise)
                    ),
                )

        return follow

    def _samples(self, path: FieldPath, name: str) -> list[Timed]:
        file = self._folder / name
        try:
            text = read_text(file, replica_csv.MAX_BYTES)
        except InputError as error:
            raise self._scenario.error(path, str(error)) from None
        samples = replica_csv.read_samples(str(file), text, self._scalable)
        return [
            (each.seconds, self._set_replicas(self._scalable[each.workload], each.replicas))
            for each in samples
        ]

    def _set_replicas(self, workload: Document, replicas: int) -> SetReplicas:
        return SetReplicas(*_address(workload), max(replicas, self._minimums.get(workload.label, 0)))

    def _span(self, path: FieldPath, span: Span) -> float:
        return span_at(self._scenario, path, span)

    def _find(self, path: FieldPath, name: str, known: dict[str, Document], what: str) -> Document:
        if name not in known:
            raise self._scenario.error(path, f"no {what} is named {shown(name)}{suggestion(name, known)}")
        return known[name]

    def _check(self, path: FieldPath, name: str, known: Collection[str], what: str) -> None:
        if name and name not in known:
            raise self._scenario.error(
                path, f"the catalog has no {what} {shown(name)}{suggestion(name, known)}"
            )


def _by_name(documents: Iterable[Document], kinds: tuple[str, ...]) -> dict[str, Document]:
    """Each under `namespace/name`, and under its name alone if no other has that."""
    ours = [each for each in documents if each.kind in kinds]
    names = [each.name for each in ours]
    unique = {each.name: each for each in ours if names.count(each.name) == 1}
    return unique | {f"{each.namespace}/{each.name}": each for each in ours}


def _address(workload: Document) -> tuple[Resource[Any], str]:
    resource = resource_for(workload.api_version, workload.kind) or DEPLOYMENTS
    return resource, f"{workload.namespace}/{workload.name}"
