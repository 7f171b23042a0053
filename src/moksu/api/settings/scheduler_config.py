"""The part of kube-scheduler's configuration that moksu must mirror, in the form of Karpenter's setting."""

from typing import Annotated, Literal

import msgspec
import yaml

from moksu.api.errors import InputError
from moksu.api.model import Model
from moksu.api.podspec import TopologySpreadConstraint

_MAX_LENGTH = 64 * 1024

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


class _Constraint(Model, forbid_unknown_fields=True):
    """kube-scheduler works out each pod's selector, so there is no field for one."""

    max_skew: _Positive
    topology_key: Annotated[str, msgspec.Meta(pattern=r"^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-\w.]{0,62}$")]
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: _Positive | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class _PodTopologySpread(Model, forbid_unknown_fields=True):
    default_constraints: tuple[_Constraint, ...] | None = None


class _Configuration(Model, forbid_unknown_fields=True):
    pod_topology_spread: _PodTopologySpread | None = None


def parse_scheduler_config(text: str) -> tuple[TopologySpreadConstraint, ...]:
    """The default spread constraints, without selectors."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"is longer than {_MAX_LENGTH} characters")
    try:
        spread = msgspec.convert((text and yaml.safe_load(text)) or {}, _Configuration).pod_topology_spread
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError) as error:
        raise InputError(f"needs YAML or JSON with podTopologySpread.defaultConstraints: {error}") from None
    constraints = (spread.default_constraints if spread else None) or ()
    if len({(rule.topology_key, rule.when_unsatisfiable) for rule in constraints}) < len(constraints):
        raise InputError("two default constraints have the same topologyKey and whenUnsatisfiable")
    return tuple(TopologySpreadConstraint(**msgspec.structs.asdict(rule)) for rule in constraints)
