"""A seeded handful of the changes that `./run sweep` makes."""

import random

import pytest
from catalogue import choose, read_steps
from pairs import prepare
from trial import Trial

SEED = 7
HANDFUL = 6


@pytest.mark.parametrize("fabric, local, peer", [("roce", "node1", "node2"), ("infiniband", "node3", "node4")])
def test_doctor_agrees_with_the_stock_programs(fabric, local, peer, guests):
    pair = prepare(fabric, [guests[local], guests[peer]])
    trial = Trial(pair, patience=15)
    trial.begin()
    # Of the kinds that most often break a program.
    steps = [step for step in read_steps(pair.ends) if step.change.name.split()[0] in ("address", "route", "node")]
    outcomes = [trial.run(case) for case in random.Random(SEED).sample(choose(steps, SEED, True, 0), HANDFUL)]
    assert [str(one.case) for one in outcomes if one.is_missed or one.is_false_alarm] == []
    assert any(one.is_named for one in outcomes) and all(one.opinions for one in outcomes)
