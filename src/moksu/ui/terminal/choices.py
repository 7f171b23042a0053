"""Which nodes the viewer wants, in what order, and how keys change that."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from moksu.ui.cards import Card
from moksu.ui.terminal.search import card_matches

Sort = Literal["cost", "waste", "cpu", "memory", "pods", "age", "name", "pool", "zone", "type", "state"]

_SORTS: tuple[Sort, ...] = get_args(Sort)
_ORDERS: dict[Sort, Callable[[Card], Any]] = {
    "cost": lambda card: -(card.price or 0.0),
    "waste": lambda card: -card.waste,
    "cpu": lambda card: -card.cpu.share,
    "memory": lambda card: -card.memory.share,
    "pods": lambda card: -len(card.pods),
    "age": lambda card: -card.created,
    "name": lambda card: card.name,
    "pool": lambda card: card.pool,
    "zone": lambda card: card.zone,
    "type": lambda card: card.instance_type,
    "state": lambda card: (card.state == "ready", card.state),
}
_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_PAGE = 10
_SCROLLS = {"j": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_SCROLLS |= {" ": _PAGE, "\x1b[6~": _PAGE, "\x1b[5~": -_PAGE}
_ESCAPE = "\x1b"


@dataclass
class Choices:
    sort: Sort = "cost"
    reverse: bool = False
    filter: str = ""
    first_row: int = 0
    typing: bool = False
    quit: bool = False

    @property
    def words(self) -> list[str]:
        return self.filter.lower().split()

    def select(self, cards: Iterable[Card]) -> list[Card]:
        wanted = (card for card in cards if card_matches(card, self.words))
        return sorted(wanted, key=lambda card: (_ORDERS[self.sort](card), card.name), reverse=self.reverse)

    def press(self, keys: str) -> None:
        for key in _KEY.findall(keys):
            if self.typing:
                self._type(key)
            else:
                self._command(key)

    def _type(self, key: str) -> None:
        self.first_row = 0
        if key in ("\r", "\n"):
            self.typing = False
        elif key == _ESCAPE:
            self.typing, self.filter = False, ""
        elif key in ("\x7f", "\b"):
            self.filter = self.filter[:-1]
        elif key.isprintable():
            self.filter += key

    def _command(self, key: str) -> None:
        if key in ("s", "S"):
            self.sort = _SORTS[(_SORTS.index(self.sort) + (1 if key == "s" else -1)) % len(_SORTS)]
        elif key == "r":
            self.reverse = not self.reverse
        elif key == "/":
            self.typing = True
        elif key == _ESCAPE:
            self.filter = ""
        elif key == "q":
            self.quit = True
        self.first_row = max(0, self.first_row + _SCROLLS.get(key, 0))
