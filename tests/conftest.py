"""Gives lab tests and benchmarks their guests."""

import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from harness import Guest, hold
from harness.machine import SUITES

held: dict[str, Guest] = {}
STARTED = pytest.StashKey[float]()


@pytest.fixture(scope="module")
def guests(request: pytest.FixtureRequest) -> Iterator[dict[str, Guest]]:
    """Every guest that the module's tests name. Taking them together keeps the locks in order."""
    tests = [i for i in request.session.items if isinstance(i, pytest.Function) and i.path == request.path]
    named = {name for test in tests for name in test.fixturenames}
    for test in tests:
        if hasattr(test, "callspec"):
            named.update(value for value in test.callspec.params.values() if isinstance(value, str))
    with hold(*(name for name in SUITES if name in named)) as taken:
        held.update({guest.name: guest for guest in taken})
        yield held
        held.clear()


def guest_fixture(name: str) -> Any:
    @pytest.fixture(scope="module", name=name)
    def fixture(guests: dict[str, Guest]) -> Guest:
        return guests[name]

    return fixture


node1, node2, node3, node4 = map(guest_fixture, SUITES)


@pytest.fixture(scope="module", params=["node1", "node3"])
def each_debian(request: pytest.FixtureRequest, guests: dict[str, Guest]) -> Guest:
    """Runs a test on Debian 12, then on Debian 13."""
    return guests[request.param]


def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[STARTED] = time.time()


def evidence(since: float) -> list[tuple[str, str]]:
    """Every kernel comes before any journal, for a long report is often cut short."""
    kernels, journals = [], []
    for guest in held.values():
        try:
            kernels.append((f"kernel of {guest}", guest.kernel_trouble(since) or "no trouble"))
            journals.append((f"journal of {guest}", guest.journal(since)))
        except AssertionError:
            kernels.append((f"console of {guest}", guest.machine.recall("console")[-4000:]))
    return kernels + journals


def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a skipped test shows nothing: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    elif report.failed:
        report.sections += evidence(item.stash[STARTED] - 2)


# Not as a decorator: Debian 12's pluggy has no type annotations.
pytest.hookimpl(hookwrapper=True)(pytest_runtest_makereport)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.skipped:
        raise pytest.UsageError(f"a skipped module shows nothing: {report.longrepr}")
