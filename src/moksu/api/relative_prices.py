"""Prices that only rank instance types are no money, and never reach a reader with a dollar sign.

Sentences are written in dollars wherever a decision is made. The sign is changed where they leave moksu.
"""

import re

SIGN = "¤"
"""The sign of no currency in particular. It is as wide as `$`, so tables keep their columns."""
NOTE = f"Prices in {SIGN} are relative to CPU and memory, and are not money."

_BEFORE_AN_AMOUNT = re.compile(r"\$(?=[0-9]|/h)", re.IGNORECASE)


def without_dollars(text: str) -> str:
    return _BEFORE_AN_AMOUNT.sub(SIGN, text)
