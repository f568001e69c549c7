"""Debian guests with a real RDMA kernel, for tests, benchmarks and the demo."""

from harness.guest import Guest, Job, Result, wait_for
from harness.lab import hold, in_parallel
from harness.machine import LabError

__all__ = ["Guest", "Job", "LabError", "Result", "hold", "in_parallel", "wait_for"]
