"""Renames the old labels, annotations and taints that objects use, which v1 would silently ignore.

Every kind is searched, since any custom resource may hold a pod template or a node selector.
"""

import re
from typing import Any

import msgspec

from moksu.api import labels
from moksu.api.fields import FieldPath
from moksu.api.model import Json
from moksu.manifests.conversion import auto_mode
from moksu.manifests.document import Document, Warn

RENAMED = {
    "karpenter.sh/provisioner-name": labels.NODE_POOL,
    "karpenter.sh/do-not-evict": labels.DO_NOT_DISRUPT,
    "karpenter.sh/do-not-consolidate": labels.DO_NOT_DISRUPT,
}

_OLD_TAINT = "karpenter.sh/disruption"
_AUTO = re.escape(auto_mode.GROUP)
_AWS_DRIVER = (
    "install the EBS CSI driver, and use ebs.csi.aws.com. Existing volumes must be recreated under it"
)
_AWS_CONTROLLER = "install the AWS Load Balancer Controller, and use"
# What cannot be renamed, and what to tell whoever uses it.
_ADVICE = {
    rf"ebs\.csi\.{_AUTO}": f"its volumes attach only to Auto Mode's nodes: {_AWS_DRIVER}",
    f"{_AUTO}/alb": f"only Auto Mode serves it: {_AWS_CONTROLLER} ingress.k8s.aws/alb",
    f"{_AUTO}/nlb": f"only Auto Mode serves it: {_AWS_CONTROLLER} service.k8s.aws/nlb",
    f"{_AUTO}(/|~1)compute-type": "only nodes that EKS runs have this label: remove the selector",
    r"karpenter\.k8s\.aws/instance-(pods|ami-id)": "v1 has no such label",
}
_RENAMEABLE = (
    r"karpenter\.sh(/|~1)(provisioner-name|do-not-evict|do-not-consolidate|disruption)"
    rf"|{_AUTO}(/|~1)(nodeclass|(instance|capacity-reservation)-[-a-z]+)"
)
_OLD_NAME = re.compile(f"({'|'.join((_RENAMEABLE, *_ADVICE))})(?![-\\w])")
_KEY_FIELDS = ("key", "topologyKey")
_RECORDS = ("status", "managedFields", "kubectl.kubernetes.io/last-applied-configuration")
_POOL_ANNOTATIONS: FieldPath = ("spec", "template", "metadata", "annotations")


def convert_workload(document: Document, warn: Warn) -> Document:
    """An object that uses no old name comes back as it is."""
    text = msgspec.json.encode(document.body).decode()
    if not _OLD_NAME.search(text) and not (document.kind == "NodePool" and labels.DO_NOT_DISRUPT in text):
        return document
    body = _Renamer(document, warn).rewrite(document.body, ())
    return document if body == document.body else document.converted(body)


def _new_name(key: str) -> str:
    if key == _OLD_TAINT:
        return labels.DISRUPTED_TAINT
    if key == f"{auto_mode.GROUP}/nodeclass":
        return f"{labels.AWS_GROUP}/ec2nodeclass"
    return RENAMED.get(key) or auto_mode.renamed_label(key)


class _Renamer:
    def __init__(self, document: Document, warn: Warn) -> None:
        self._document = document
        self._warn = warn

    def rewrite(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, list):
            return [self.rewrite(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return self._mapping(value, path)
        if isinstance(value, str) and path[-1] in _KEY_FIELDS:
            return self._rename(value, path)
        if isinstance(value, str):
            self._advise(value, path)
        return value

    def _mapping(self, old: Json, path: FieldPath) -> Json:
        if self._is_harmless(old, path):
            return old
        new: Json = {}
        for key, child in old.items():
            name = key if key in _RECORDS else self._rename(key, (*path, key))
            value = child if key in _RECORDS else self.rewrite(child, (*path, key))
            # Where the old and the new name disagree, a protection wins, and otherwise the new name.
            if name not in new or value == "true" or (name == key and new[name] != "true"):
                new[name] = value
        if old.get("key") == _OLD_TAINT:
            new.pop("value", None)  # the new taint has none
        if (self._document.kind, path) == (
            "NodePool",
            ("metadata", "annotations"),
        ) and labels.DO_NOT_DISRUPT in new:
            self._note(
                path, f"{labels.DO_NOT_DISRUPT} protects nothing here: put it in spec.template.metadata"
            )
        return new

    def _is_harmless(self, mapping: Json, path: FieldPath) -> bool:
        """A node's labels are a record. Keeping off Fargate, or a DaemonSet off Auto Mode's nodes, still works."""
        if self._document.kind in ("Node", "NodeClaim") and path == ("metadata", "labels"):
            return True
        if (mapping.get("key"), mapping.get("operator")) != (auto_mode.COMPUTE_TYPE, "NotIn"):
            return False
        return self._document.kind == "DaemonSet" or "auto" not in str(mapping.get("values"))

    def _rename(self, key: str, path: FieldPath) -> str:
        new = _new_name(key) if _OLD_NAME.fullmatch(key) else key
        if new == key:
            self._advise(key, path)
        elif self._document.kind == "NodePool" and path[:-1] == _POOL_ANNOTATIONS:
            self._note(
                path, f"renamed to {new}, which also stops drift, and reaches only nodes launched from now on"
            )
        else:
            self._note(path, f"renamed to {new}")
        return new

    def _advise(self, text: str, path: FieldPath) -> None:
        """For a name that has no counterpart, or that is part of a longer text, such as a script or a patch."""
        for name in dict.fromkeys(match[0] for match in _OLD_NAME.finditer(text)):
            advice = next((words for pattern, words in _ADVICE.items() if re.fullmatch(pattern, name)), None)
            self._note(
                path, f"{name}: {advice or 'change it by hand to ' + _new_name(name.replace('~1', '/'))}"
            )

    def _note(self, path: FieldPath, message: str) -> None:
        self._warn(self._document.describe(path, message))
