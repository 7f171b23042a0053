"""An event loop whose clock jumps to the next timer whenever every task is waiting.

It waits for no socket or thread, so that nothing outside a simulation can change its course.
"""

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

START = 1_767_571_200.0
"""Where every simulation's clock starts: Monday 5 January 2026, 00:00 UTC."""

# Whole ticks keep rounding errors from adding up.
_TICKS_PER_SECOND = 1_000_000


class _JumpingSelector(selectors.SelectSelector):
    ticks = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            return super().select()
        if timeout > 0:
            self.ticks += max(1, round(timeout * _TICKS_PER_SECOND))
        return []


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.ticks / _TICKS_PER_SECOND


def run_on_virtual_time(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
        return runner.run(main)
