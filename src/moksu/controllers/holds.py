"""Patches that start and end a hold. The cordon and its annotation always change together."""

from moksu.api.core import Node
from moksu.api.model import Json
from moksu.api.timestamps import format_timestamp
from moksu.planning.model.planned_pods import HOLD_UNTIL, hold_deadline, is_held


def start_hold(node: Node, until: float) -> Json | None:
    """Also extends one. A node that someone else has cordoned is left to them."""
    if node.spec.unschedulable and not is_held(node):
        return None
    if node.spec.unschedulable and hold_deadline(node) >= int(until):
        return None
    return {
        "metadata": {"annotations": {HOLD_UNTIL: format_timestamp(until)}},
        "spec": {"unschedulable": True},
    }


def end_hold(node: Node) -> Json | None:
    if not is_held(node):
        return None
    return {"metadata": {"annotations": {HOLD_UNTIL: None}}, "spec": {"unschedulable": None}}
