"""A pool's disruption budgets, now and at their next change."""

import math

from moksu.advice.explain.explanation import Section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import moment, moment_json, sentence
from moksu.api.model import Json
from moksu.api.nodepool import NodePool
from moksu.api.text import count
from moksu.planning.disruption.planner import rollout_pause
from moksu.planning.model.budgets import UNLIMITED, Allowance, allowance_of, next_change
from moksu.planning.model.decisions import BUDGET_REASONS, Reason


def budgets_section(situation: Situation, pool: NodePool) -> Section:
    """The later figures take the pool's nodes as they are now."""
    now, survey = situation.now, situation.survey
    change = next_change(pool, now, situation.settings)
    current = {reason: survey.allowance(pool, reason) for reason in BUDGET_REASONS}
    usage = current[Reason.EMPTY].usage
    later = {
        reason: allowance_of(pool, usage, reason, change, situation.settings)
        for reason in (BUDGET_REASONS if change < math.inf else ())
    }
    rows = [
        (
            str(reason),
            _text(_at_once(each)),
            _text(_free(each)),
            *([_text(_at_once(later[reason]))] if later else []),
            each.stay.message if _at_once(each) is not None else "no budget applies",
        )
        for reason, each in current.items()
    ]
    columns = ("Reason", "At a time", "Free now", *(["After the change"] if later else []), "Set by")
    spec = pool.spec.disruption
    notes = [f"The next change is at {moment(change, now)}." if later else "They do not change with time."]
    if busy := usage.down + usage.tainted:
        notes.append(f"Already leaving or not ready: {busy} of {count(usage.total, 'node')}.")
    if not pool.is_static:
        notes.append(f"Consolidation is {spec.consolidation_policy}, after {spec.consolidate_after}.")
    if pause := rollout_pause(survey, pool):
        notes.append(sentence(pause.message.replace("its pool's", "its", 1)))
    facts = {"now": _json(current), "nextChange": moment_json(change), "next": _json(later) or None}
    return Section("Disruption budgets", columns, rows, notes, {"budgets": facts})


def _at_once(allowance: Allowance) -> int | None:
    """None where nothing limits it."""
    most = min(allowance.at_once, allowance.this_hour)
    return None if most == UNLIMITED else most


def _free(allowance: Allowance) -> int | None:
    return None if _at_once(allowance) is None else allowance.nodes


def _text(nodes: int | None) -> str:
    return "any" if nodes is None else str(nodes)


def _json(allowances: dict[Reason, Allowance]) -> Json:
    return {
        str(reason): {
            "atOnce": _at_once(each),
            "free": _free(each),
            "setBy": each.stay.message if _at_once(each) is not None else None,
        }
        for reason, each in allowances.items()
    }
