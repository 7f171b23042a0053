"""Changes to objects, each written with a mark that says it is ours. Only what is marked is ever undone."""

from moksu.api import labels
from moksu.api.annotations import declare
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.kube.patches import combine, set_annotations, set_labels
from moksu.planning.model.planned_pods import HOLD_UNTIL, is_held

MIGRATION = declare(
    "moksu.sh/migration",
    "Node, NodeClaim, NodePool, EC2NodeClass",
    "What `moksu migrate` did to the object, as words separated by commas. A rollback undoes only that.",
    set_by_moksu=True,
)

CREATED = "created"
CORDONED = "cordoned"
EXCLUDED = "excluded"
"""From load balancers."""
PROTECTED = "protected"
RESERVED = "reserved"
"""For the pods of the batch in progress."""


def has(obj: Object, mark: str) -> bool:
    return mark in _marks(obj)


def add(obj: Object, mark: str) -> Json | None:
    return _write(obj, _marks(obj) | {mark})


def remove(obj: Object, mark: str) -> Json | None:
    return _write(obj, _marks(obj) - {mark})


def cordon(node: Node) -> Json | None:
    """A hold becomes a cordon, since its end would open the node again."""
    if node.spec.unschedulable and not is_held(node):
        return None
    closed = {"spec": {"unschedulable": True}}
    return combine(closed, set_annotations(node, {HOLD_UNTIL: None}), add(node, CORDONED))


def exclude(node: Node) -> Json | None:
    if labels.EXCLUDE_FROM_LOAD_BALANCERS in node.labels:
        return None
    return combine(set_labels(node, {labels.EXCLUDE_FROM_LOAD_BALANCERS: "moksu"}), add(node, EXCLUDED))


def protect(obj: Object) -> Json | None:
    if labels.DO_NOT_DISRUPT in obj.annotations:
        return None
    return combine(set_annotations(obj, {labels.DO_NOT_DISRUPT: "true"}), add(obj, PROTECTED))


def reopen(node: Node) -> Json | None:
    return combine(
        {"spec": {"unschedulable": None}} if has(node, CORDONED) else None,
        set_labels(node, {labels.EXCLUDE_FROM_LOAD_BALANCERS: None}) if has(node, EXCLUDED) else None,
        _write(node, _marks(node) - {CORDONED, EXCLUDED}),
    )


def unprotect(obj: Object) -> Json | None:
    """A node also loses the marks that it copied from its claim."""
    copied = {CREATED, RESERVED} if isinstance(obj, Node) else set()
    return combine(
        set_annotations(obj, {labels.DO_NOT_DISRUPT: None}) if has(obj, PROTECTED) else None,
        _write(obj, _marks(obj) - {PROTECTED} - copied),
    )


def _marks(obj: Object) -> set[str]:
    return set(filter(None, obj.annotations.get(MIGRATION, "").split(",")))


def _write(obj: Object, marks: set[str]) -> Json | None:
    return set_annotations(obj, {MIGRATION: ",".join(sorted(marks)) or None})
