"""Writes the parts of the chart that follow the code: the CRDs, the values schema and the settings table.

Run it with `make chart`. Every setting of `moksu run` thereby becomes a value under `settings`.
"""

import inspect
import json
import math
from dataclasses import fields
from pathlib import Path

from moksu.api.crds import all_crds
from moksu.api.model import Json
from moksu.api.settings import GROUPS
from moksu.api.settings.core import FeatureGates
from moksu.api.settings.fields import Setting, boolean, seconds, settings_of
from moksu.manifests.writer import to_yaml
from moksu.providers.declaration import Provider
from moksu.providers.registry import installed_providers

CHART = Path(__file__).parent / "chart"
PROVIDERS = installed_providers()

_NOTICE = "Written by `make chart`: do not edit."
_ACRONYMS = {
    "api": "API",
    "ca": "CA",
    "dra": "DRA",
    "enis": "ENIs",
    "vpc": "VPC",
}  # as Karpenter's chart spells them
_SET_ELSEWHERE = {
    "feature_gates",
    "health_probe_port",
    "log_error_output_paths",
    "log_level",
    "log_output_paths",
    "metrics_port",
}

_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}
_MAP = {"type": "object"}
_TEXTS = {"type": "array", "items": _TEXT}
_MAPS = {"type": "array", "items": _MAP}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}
_COUNT = {"type": "integer", "minimum": 0}
_PORT = {"type": "integer", "minimum": 1, "maximum": 65535}


def _matching(pattern: str) -> Json:
    return {"type": "string", "pattern": f"^({pattern})$"}


def _only(**properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


_DURATION = _matching(r"0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|ms|s|m|h))+")
_NAME = _matching(r"|[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_QUANTITIES = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number"], "pattern": r"^[0-9.]+([mkMGTPE]|[KMGTPE]i)?$"},
}
_RESOURCES = _only(requests=_QUANTITIES, limits=_QUANTITIES)

_STRICTER = {
    "clusterName": _matching(r"|[0-9A-Za-z][-_0-9A-Za-z]{0,99}"),
    "clusterEndpoint": _matching(r"|https://\S+"),
    "interruptionQueue": _matching(r"[-_0-9A-Za-z]{0,80}"),
    "autoNodeRole": _matching(r"[-\w+=,.@]{0,64}"),
    "leaderElectionName": _NAME,
    "leaderElectionNamespace": _NAME,
    "maxHourlyCost": {"type": ["number", "string"], "minimum": 0, "pattern": r"^([0-9]+\.?[0-9]*)?$"},
    **dict.fromkeys(
        ("clusterLimits", "reservedInstances", "savingsPlans"), _matching(r"([^=,]+= *[0-9.][^=,]*(,|$))*")
    ),
}


def generated_files() -> dict[str, str]:
    """By path within the chart."""
    table = {name: {"variable": each.variable, "default": each.default} for name, each in _settings().items()}
    crds = all_crds(*(provider.node_class.definition for provider in PROVIDERS))
    yamls = {f"files/crds/{crd['metadata']['name']}.yaml": crd for crd in crds}
    yamls["files/providers.yaml"] = {provider.name: _class_names(provider) for provider in PROVIDERS}
    yamls["files/settings.yaml"] = table
    files = {path: f"# {_NOTICE}\n{to_yaml([content])}" for path, content in yamls.items()}
    return files | {"values.schema.json": json.dumps(_values_schema(), indent=2) + "\n"}


def _class_names(provider: Provider) -> Json:
    resource = provider.node_class.resource
    return {"group": resource.group, "kind": resource.kind, "plural": resource.plural}


def _settings() -> dict[str, Setting]:
    groups = (group for name, group in GROUPS.items() if name != "simulated")
    declared = (each for group in groups for each in settings_of(group))
    return {_camel_case(each.name): each for each in declared if each.name not in _SET_ELSEWHERE}


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(_ACRONYMS.get(word, word.title()) for word in rest)


def _setting_schema(setting: Setting) -> Json:
    if setting.parse is boolean:
        return _SWITCH
    if setting.parse is seconds:
        return _DURATION
    # `one_of`, `integer` and `number` return closures over what they accept.
    accepted = inspect.getclosurevars(setting.parse).nonlocals if inspect.isfunction(setting.parse) else {}
    if "allowed" in accepted:
        return {"enum": list(accepted["allowed"])}
    if "convert" in accepted:
        # Text too: `--set` makes text of a fraction, and Karpenter's values quote reservedENIs.
        kind, pattern = (
            ("integer", "^[0-9]+$") if accepted["convert"] is int else ("number", r"^[0-9]*\.?[0-9]+$")
        )
        if accepted["most"] <= 1 and kind == "number":
            pattern = r"^(0|0?\.[0-9]+)$"
        most = {} if accepted["most"] == math.inf else {"maximum": accepted["most"]}
        return {"type": [kind, "string"], "pattern": pattern, "minimum": accepted["least"], **most}
    return _TEXT


def _settings_schema() -> Json:
    declared = {
        name: {"description": each.help, **(_STRICTER.get(name) or _setting_schema(each))}
        for name, each in _settings().items()
    }
    gates = {_camel_case(gate.name): _SWITCH for gate in fields(FeatureGates) if gate.name != "unknown"}
    return _only(**declared, region=_matching(r"|[a-z]+(-[a-z]+)+-[0-9]+"), featureGates=_only(**gates))


def _controller_schema() -> Json:
    image = _only(
        repository=_matching(r"|([-a-zA-Z0-9.]+(:[0-9]+)?/)?[a-z0-9][-a-z0-9._/]*"),
        tag=_matching(r"|\w[-\w.]{0,127}"),
        digest=_matching(r"|sha256:[0-9a-f]{64}"),
    )
    variable = _only(name=_TEXT, value=_TEXT, valueFrom=_MAP) | {"required": ["name"]}
    return _only(
        containerName=_NAME,
        image=image,
        extraArgs=_TEXTS,
        env={"type": "array", "items": variable},
        resources=_RESOURCES,
        securityContext=_MAP,
        metrics=_only(port=_PORT),
        healthProbe=_only(port=_PORT),
        **dict.fromkeys(("envFrom", "extraVolumeMounts", "sidecarContainer", "sidecarVolumeMounts"), _MAPS),
    )


def _values_schema() -> Json:
    monitor = _only(
        enabled=_SWITCH,
        additionalLabels=_TEXT_MAP,
        relabelings=_MAPS,
        metricRelabelings=_MAPS,
        endpointConfig=_MAP,
        sampleLimit=_COUNT | {"type": ["integer", "null"]},
    )
    unavailable = {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]{1,3}%$"}
    text_maps = ("additionalLabels", "additionalAnnotations", "podLabels", "podAnnotations", "nodeSelector")
    lists = ("additionalClusterRoleRules", "topologySpreadConstraints", "tolerations", "extraVolumes")
    values = _only(
        provider={"enum": [provider.name for provider in PROVIDERS]},
        settings=_settings_schema(),
        logLevel={"enum": ["debug", "info", "warn", "error"]},
        catalog=_TEXT,
        logOutputPaths=_TEXTS,
        logErrorOutputPaths=_TEXTS,
        controller=_controller_schema(),
        crds=_only(install=_SWITCH, skipExisting=_SWITCH),
        uninstall=_only(removeNodes=_SWITCH, gracePeriod=_DURATION),
        awsAuth=_only(nodeRoleArn=_matching(r"|arn:[-a-z]+:iam::[0-9]{12}:role/[-\w+=,.@/]+")),
        ui=_only(enabled=_SWITCH, port=_PORT, allowedHosts=_TEXTS, resources=_RESOURCES),
        serviceAccount=_only(create=_SWITCH, name=_NAME, annotations=_TEXT_MAP),
        service=_only(annotations=_TEXT_MAP),
        serviceMonitor=monitor,
        podDisruptionBudget=_only(name=_NAME, maxUnavailable=unavailable),
        dnsPolicy={"enum": ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]},
        imagePullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
        imagePullSecrets=_MAPS,
        initContainers=_MAPS | {"type": ["array", "object"], "maxProperties": 0},  # Karpenter's default is {}
        hostNetwork=_SWITCH,
        **dict.fromkeys(("replicas", "revisionHistoryLimit", "terminationGracePeriodSeconds"), _COUNT),
        **dict.fromkeys(("nameOverride", "fullnameOverride", "priorityClassName", "schedulerName"), _NAME),
        **dict.fromkeys(("strategy", "affinity", "podSecurityContext", "dnsConfig", "global"), _MAP),
        **dict.fromkeys(text_maps, _TEXT_MAP),
        **dict.fromkeys(lists, _MAPS),
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": _NOTICE, **values}


if __name__ == "__main__":
    for name, text in generated_files().items():
        (CHART / name).parent.mkdir(exist_ok=True)
        (CHART / name).write_text(text)
