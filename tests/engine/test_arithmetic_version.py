"""What a release computed keeps its bits: one pinned hash a case, so that a failure names what moved."""

from pinned_cases import dense_problem, engine_cases, engine_digests, random_cases, random_digests

import orderengine as oe
from support import FIXTURES

VERSION = 1
PINNED = {
    name: value
    for value, name in (line.split(" ", 1) for line in (FIXTURES / "pinned-bits.txt").read_text().splitlines())
}


def moved(digests):
    assert digests
    return [name for name, value in digests.items() if value != PINNED[name]]


def test_every_target_gives_the_pinned_bits(target):
    assert moved(engine_digests(target)) == []


def test_inits_and_orders_keep_their_bits():
    assert moved(random_digests()) == []


def test_no_pinned_case_has_gone():
    assert PINNED.keys() == engine_cases().keys() | random_cases().keys()


def test_results_and_states_carry_the_version():
    result = dense_problem().train()
    assert result.arithmetic_version == result.state[0].arithmetic_version == VERSION
    assert oe.ARITHMETIC_VERSION == oe.info()["arithmetic_version"] == VERSION
