"""`moksu check`: whether workloads, pools and add-ons can bear nodes that are replaced at any time."""

from moksu.advice.check.finding import CheckFinding
from moksu.advice.check.rules import run_checks
from moksu.advice.check.subject import Subject

__all__ = ["CheckFinding", "Subject", "run_checks"]
