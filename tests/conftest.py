"""Gives lab tests and benchmarks their guests, and keeps each test apart from the others.

A test's set-up is the fixtures of module or class scope that it uses. The tests of a module that
have the same set-up form a group. The set-up runs once for the group, and each of its tests starts
from a snapshot of the result.
"""

import os
import random
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from harness import Guest, hold
from harness.lab import Isolation
from harness.machine import SUITES

# These only hand out guests, and change nothing in them.
GUEST_FIXTURES = {"isolation", "guests", "each_debian", *SUITES}

STARTED = pytest.StashKey[float]()
ISOLATION = pytest.StashKey[Isolation]()
CURRENT = pytest.StashKey[pytest.Item]()


def parameters(test: pytest.Item) -> dict[str, Any]:
    return dict(test.callspec.params) if hasattr(test, "callspec") else {}


def fixtures(test: pytest.Item) -> dict[str, str]:
    """The scope of each fixture that the test uses, directly or not."""
    definitions = getattr(test, "_fixtureinfo").name2fixturedefs
    return {name: overrides[-1].scope for name, overrides in definitions.items()}


def set_up(test: pytest.Item) -> set[str]:
    return {name for name, scope in fixtures(test).items() if scope != "function"} - GUEST_FIXTURES


def group(test: pytest.Item) -> str:
    names = set_up(test)
    if names:
        names.add("each_debian")  # on which the set-up may depend
    return repr((test.path, [(name, parameters(test).get(name)) for name in sorted(names)]))


def group_of(test: pytest.Item) -> list[pytest.Item]:
    return [other for other in test.session.items if other.path == test.path and group(other) == group(test)]


def guests_named(test: pytest.Item) -> set[str]:
    values = [value for value in parameters(test).values() if isinstance(value, str)]
    return set(SUITES) & {*fixtures(test), *values}


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    order = os.environ.get("RDMACTL_LAB_ORDER")
    if order == "reversed":
        items.reverse()
    elif order:
        random.Random(order).shuffle(items)
    groups: dict[str, list[pytest.Item]] = {}
    for test in items:
        groups.setdefault(group(test), []).append(test)
    items[:] = [test for tests in groups.values() for test in tests]


def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> object:
    """Ends a group as if no test followed, so that pytest tears down all of its fixtures."""
    if nextitem and group(nextitem) != group(item):
        return item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    item.session.stash[CURRENT] = item
    item.stash[STARTED] = time.time()
    return None


@pytest.fixture(scope="module")
def isolation(request: pytest.FixtureRequest) -> Iterator[Isolation]:
    """Holds every guest that the group names. Taking them together keeps the locks in order."""
    first = request.session.stash[CURRENT]
    with hold(*sorted({name for test in group_of(first) for name in guests_named(test)})) as held:
        request.session.stash[ISOLATION] = Isolation(held, has_set_up=bool(set_up(first)))
        yield request.session.stash[ISOLATION]
        del request.session.stash[ISOLATION]


@pytest.fixture(scope="module")
def guests(isolation: Isolation) -> dict[str, Guest]:
    return {guest.name: guest for guest in isolation.guests}


@pytest.fixture(autouse=True)
def isolated(request: pytest.FixtureRequest) -> None:
    """pytest runs this after the set-up, and before the test's other fixtures."""
    test = request.session.stash[CURRENT]
    if "isolation" in fixtures(test):
        request.session.stash[ISOLATION].begin_test(guests_named(test), is_last=test is group_of(test)[-1])


def guest_fixture(name: str) -> Any:
    @pytest.fixture(scope="module", name=name)
    def fixture(guests: dict[str, Guest]) -> Guest:
        return guests[name]

    return fixture


node1, node2, node3, node4, node5 = map(guest_fixture, SUITES)


@pytest.fixture(scope="module", params=["node1", "node3"])
def each_debian(request: pytest.FixtureRequest, guests: dict[str, Guest]) -> Guest:
    """Runs a test on Debian 12, then on Debian 13."""
    return guests[request.param]


def evidence(running: list[Guest], since: float) -> list[tuple[str, str]]:
    """Every kernel comes before any journal, for a long report is often cut short."""
    kernels, journals = [], []
    for guest in running:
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
    elif report.failed and ISOLATION in item.session.stash:
        report.sections += evidence(item.session.stash[ISOLATION].running, item.stash[STARTED] - 2)


# Not as decorators: Debian 12's pluggy has no type annotations.
pytest.hookimpl(trylast=True)(pytest_collection_modifyitems)
pytest.hookimpl(hookwrapper=True)(pytest_runtest_makereport)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.skipped:
        raise pytest.UsageError(f"a skipped module shows nothing: {report.longrepr}")
