"""Whether a pod uses a part of the API whose effect on scheduling moksu does not know.

Kubernetes keeps adding fields that kube-scheduler acts on: gangs, and whatever needs a feature that a node must
declare. So the known fields of a pod and its containers are listed, and any other is taken to be such a field.
"""

from typing import Any

import msgspec

_CONTAINER_FIELDS = """
    args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe resizePolicy
    resources restartPolicy securityContext startupProbe stdin stdinOnce terminationMessagePath
    terminationMessagePolicy tty volumeDevices volumeMounts workingDir
"""
_SPEC_FIELDS = """
    activeDeadlineSeconds affinity automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
    ephemeralContainers hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets nodeName nodeSelector
    os overhead preemptionPolicy priority priorityClassName readinessGates resourceClaims resources restartPolicy
    runtimeClassName schedulerName schedulingGates securityContext serviceAccount serviceAccountName
    setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations
    topologySpreadConstraints volumes
"""


def _only(name: str, skipped: str, **typed: Any) -> Any:
    types = dict.fromkeys(skipped.split(), msgspec.Raw) | typed
    fields = [(field, kind, None) for field, kind in types.items()]
    return msgspec.defstruct(name, fields, forbid_unknown_fields=True, gc=False)


_CONTAINERS = list[_only("KnownContainer", _CONTAINER_FIELDS)]  # type: ignore[misc,valid-type]
_SPEC = _only(
    "KnownSpec",
    _SPEC_FIELDS,
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    hostNetwork=bool,
    hostUsers=bool,
)
_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(msgspec.defstruct("KnownPod", [("spec", _SPEC)]))


def has_unknown_fields(pod: bytes | msgspec.Raw) -> bool:
    try:
        spec = _decoder.decode(pod).spec
    except msgspec.ValidationError:
        return True
    # Both are known alone. Together they need a feature that a node must declare.
    return bool(spec.hostNetwork) and spec.hostUsers is False
