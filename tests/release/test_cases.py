"""The faults that lab tests have recorded in tests/cases, judged by this build."""

import pytest

import record
from verdicts import diagnosis

NAMES = sorted({path.stem for pattern in ("*.json", "*.verdict") for path in record.CASES.glob(pattern)})


@pytest.mark.parametrize("name", NAMES)
def test_a_case_has_exactly_its_verdict(name):
    _, *recorded = (record.CASES / f"{name}.verdict").read_text(encoding="utf-8").splitlines()
    assert diagnosis(record.CASES / f"{name}.json") == recorded
