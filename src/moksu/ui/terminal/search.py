"""The page's search, for the terminal. `static/search.js` has the same rules."""

from collections.abc import Sequence

from moksu.ui.cards import Card
from moksu.ui.pending import Waiting


def card_matches(card: Card, words: Sequence[str]) -> bool:
    rest = [word for word in words if not _is_on_card(card, word)]
    return not rest or any(_pod_matches(pod.workload, pod.name, rest) for pod in card.pods)


def waiting_matches(group: Waiting, words: Sequence[str]) -> bool:
    rest = [word for word in words if word != group.state]
    return any(_pod_matches(group.workload, name, rest) for name in group.pods)


def _is_on_card(card: Card, word: str) -> bool:
    if "=" in word:
        labels = (label.lower() for label in (*card.labels, *card.other_labels))
        return any(
            f"/{label}".endswith(f"/{word}") or (word[-1] == "=" and word in label) for label in labels
        )
    own = (card.id, card.name, card.pool, card.zone, card.instance_type, card.capacity_type, card.state)
    return word in " ".join((*own, *card.labels)).lower()


def _pod_matches(workload: str, name: str, words: Sequence[str]) -> bool:
    namespace, _, short = workload.lower().partition("/")
    plain = f"{short} {name}" if namespace == "default" else f"{namespace} {short} {name}"
    qualified = f"{namespace}/{short} {namespace}/{name}"
    return all(
        word[3:] == namespace if word.startswith("ns:") else word in (qualified if "/" in word else plain)
        for word in words
    )
