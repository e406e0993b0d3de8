"""The short form. docs/design/guarantees.md has the long one."""

import pytest

from tests.system.simulation import actions
from tests.system.simulation.broken import BROKEN
from tests.system.simulation.run import simulate


def test_the_guarantees_hold_whatever_a_seed_does(postgres):
    assert simulate(postgres, 0, steps=250).faults.total() > 50


def test_a_seed_replays(postgres):
    first, second = (simulate(postgres, 2, steps=50).trace for _ in range(2))
    assert first == second


def test_it_finds_a_command_that_fetches_for_others(postgres, monkeypatch):
    # Among all the other actions, it takes many seeds.
    monkeypatch.setattr(
        actions, "ACTIONS", {actions.work: 4, actions.enqueue: 1, actions.command: 1}
    )
    with BROKEN["foreground"](), pytest.raises(AssertionError, match="no credentials"):
        for seed in range(5):
            simulate(postgres, seed, steps=100)
