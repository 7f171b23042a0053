"""The Scenario object as users write it. Version 1 must stay readable: add fields, never change them."""

import re
from typing import Any

import msgspec

from moksu.api.crds import conformance
from moksu.api.crds.schema import INT_OR_STRING, Field, generate
from moksu.api.duration import parse_duration
from moksu.api.errors import InputError
from moksu.api.fields import shown
from moksu.api.labels import CAPACITY_TYPES
from moksu.api.meta import Object
from moksu.api.model import Model, without_nulls
from moksu.manifests.document import Document, raise_all

API_VERSION = "moksu.sh/v1"
KIND = "Scenario"

DAY = 86_400
MAX_DAYS = 92
MAX_REPLICAS = 20_000
MAX_VARIANTS = 8

EMPTY, NODES = "Empty", "Nodes"
OPTIONAL_KINDS = ("CronJob", "HorizontalPodAutoscaler", "ScaledObject", "Rollout")

Span = str | int

_DAYS_AND_REST = re.compile(r"(?:([0-9]{1,4})d)?(.*)", re.DOTALL)


class Scale(Model):
    workload: str
    replicas: int


class RolloutStep(Model):
    workload: str


class Curve(Model):
    workload: str
    min: int
    max: int
    peak_at: Span = "14h"
    noise_percent: int = 0


class JobBurst(Model):
    name: str
    pods: int
    run_for: Span


class SpotInterruption(Model):
    percent: int
    zone: str = ""
    notice: Span = "2m"


class Shortage(Model):
    instance_type: str = ""
    zone: str = ""
    capacity_type: str = ""
    lasts: Span = msgspec.field(name="for")


class ZoneOutage(Model):
    zone: str
    lasts: Span = msgspec.field(name="for")


class ScenarioStep(Model):
    at: Span = 0
    every: Span | None = None
    until: Span | None = None
    scale: Scale | None = None
    curve: Curve | None = None
    rollout: RolloutStep | None = None
    csv: str | None = None
    job: JobBurst | None = None
    spot_interruption: SpotInterruption | None = None
    shortage: Shortage | None = None
    zone_outage: ZoneOutage | None = None
    new_ami: bool | None = msgspec.field(default=None, name="newAMI")


class ScenarioVariant(Model):
    name: str
    pools: dict[str, dict[str, Any]] = {}
    manifests: tuple[str, ...] = ()
    settings: dict[str, Any] = {}


class ScenarioSpec(Model):
    description: str = ""
    duration: Span
    seed: int = 0
    region: str = ""
    catalog: str = ""
    manifests: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    node_startup: Span = "45s"
    pod_startup: Span = "5s"
    pod_shutdown: Span = "5s"
    cron_job_run_for: Span = "5m"
    start_from: str = EMPTY
    leave_out: tuple[str, ...] = ()
    timeline: tuple[ScenarioStep, ...] = ()
    variants: tuple[ScenarioVariant, ...] = ()


class ScenarioObject(Object):
    spec: ScenarioSpec


def _schema() -> dict[str, Any]:
    span, mapping = Field(**{INT_OR_STRING: True}), Field(type="object")  # type: ignore[arg-type]
    replicas, percent = Field(minimum=0, maximum=MAX_REPLICAS), Field(minimum=0, maximum=100)
    spans = ("at", "every", "until", "curve.peakAt", "job.runFor", "spotInterruption.notice")
    step = {
        **dict.fromkeys((*spans, "shortage.for", "zoneOutage.for"), span),
        **dict.fromkeys(("scale.replicas", "curve.min", "curve.max"), replicas),
        **dict.fromkeys(("curve.noisePercent", "spotInterruption.percent"), percent),
        "job.pods": Field(minimum=1, maximum=MAX_REPLICAS),
        "shortage.capacityType": Field(enum=list(CAPACITY_TYPES)),
        "zoneOutage.zone": Field(minLength=1),
    }
    spec = {
        **dict.fromkeys(("duration", "nodeStartup", "podStartup", "podShutdown", "cronJobRunFor"), span),
        "startFrom": Field(enum=[EMPTY, NODES]),
        "leaveOut[]": Field(enum=list(OPTIONAL_KINDS)),
        **dict.fromkeys(("settings", "variants[].settings", "variants[].pools{}"), mapping),
        **{f"timeline[].{path}": field for path, field in step.items()},
        "timeline": Field(maxItems=10_000),
        "variants": Field(maxItems=MAX_VARIANTS),
        "variants[].name": Field(minLength=1, maxLength=60),
    }
    return generate(ScenarioObject, {f"spec.{path}": field for path, field in spec.items()})


def decode_scenario(document: Document) -> ScenarioSpec:
    if document.api_version != API_VERSION:
        message = f"this moksu reads {API_VERSION}, not {shown(document.api_version)}"
        raise document.error(("apiVersion",), message)
    raise_all(document.describe(*problem) for problem in conformance.problems(document.body, _schema()))
    return msgspec.convert(without_nulls(document.body["spec"]), ScenarioSpec)


def parse_span(span: Span) -> float:
    """A duration that may start with whole days, as in `1d12h`."""
    match = _DAYS_AND_REST.fullmatch(str(span).strip())
    days, rest = match.groups() if match else ("", "")
    try:
        seconds = int(days or 0) * DAY + (parse_duration(rest) if rest or not days else 0)
    except InputError:
        raise InputError(f"{shown(span)} is not a duration: write it like 30s, 90m or 1d12h") from None
    if "-" in rest or seconds > MAX_DAYS * DAY:
        raise InputError(f"{shown(span)} is not between 0s and {MAX_DAYS}d")
    return seconds
