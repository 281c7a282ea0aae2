"""The incremental solver against plain progressive filling."""

import math
import random

import pytest

from rankscope.sim.sharing import Path, Sharing, Task


class Numbered(Task):
    def __init__(self, number):
        self.number = number


def make_path(sharing, loads, penalty, cap):
    path = Path(sharing, len(loads), penalty, cap)
    for link, load in loads.items():
        sharing.extend(path, link, load)
    return path


def progressive_filling(capacities, paths, counts):
    """Return the rate of the flows on each path in use, solved from scratch."""
    levels = {}
    rising = {index for index, count in enumerate(counts) if count}
    while rising:
        limits = {index: paths[index][2] * paths[index][1] for index in rising}
        for link, capacity in enumerate(capacities):
            weights = {
                index: counts[index] * loads[link] / penalty
                for index, (loads, penalty, _) in enumerate(paths)
                if counts[index] and link in loads
            }
            left = capacity - sum(
                weights[i] * levels[i] for i in weights.keys() - rising
            )
            for index in (users := weights.keys() & rising):
                limits[index] = min(
                    limits[index], left / sum(weights[i] for i in users)
                )
        level = min(limits.values())
        levels |= {i: level for i in rising if limits[i] <= level * (1 + 1e-13)}
        rising -= levels.keys()
    return {index: level / paths[index][1] for index, level in levels.items()}


def random_network(rng):
    """Few distinct values make many ties; a hub makes large groups."""
    link_count = rng.choice([1, 3, 8, 30])
    tied = rng.random() < 0.5
    pick = (
        (lambda: rng.choice([1.0, 2.0])) if tied else (lambda: 10 ** rng.uniform(-1, 1))
    )
    capacities = [pick() for _ in range(link_count)]
    has_hub = rng.random() < 0.4
    paths = []
    for _ in range(rng.choice([2, 10, 50])):
        links = rng.sample(range(link_count), rng.randint(1, min(4, link_count)))
        loads = {link: rng.choice([1.0, 1.0, 1.05, 0.05]) for link in links}
        paths.append((loads | {0: 1.0} if has_hub else loads, pick(), pick()))
    return capacities, paths


@pytest.mark.parametrize("seed", range(60))
def test_rates_and_finishes_agree_with_progressive_filling(seed):
    rng = random.Random(seed)
    capacities, paths = random_network(rng)
    sharing = Sharing()
    for capacity in capacities:
        sharing.add_link(capacity)
    handles = [make_path(sharing, *path) for path in paths]
    now, started, left, path_of = 0.0, 0, {}, {}
    while started < 60 or left:
        for _ in range(rng.choice([0, 0, 1, 1, 25]) if started < 60 else 0):
            path_of[started], left[started] = (
                rng.randrange(len(paths)),
                rng.randint(1, 3),
            )
            sharing.start(handles[path_of[started]], left[started], Numbered(started))
            started += 1
        counts = [sum(path_of[t] == index for t in left) for index in range(len(paths))]
        rates = progressive_filling(capacities, paths, counts)
        found = {index: sharing.rate(handles[index]) for index in rates}
        assert found == pytest.approx(rates, rel=1e-9)
        for link, capacity in enumerate(capacities):
            load = sum(counts[i] * paths[i][0].get(link, 0) * found[i] for i in found)
            assert load <= capacity * (1 + 1e-9)

        step = min((left[t] / rates[path_of[t]] for t in left), default=math.inf)
        assert sharing.next_finish() == pytest.approx(now + step, rel=1e-8)
        step = min(step, rng.choice([0.5, 1e3]))
        now += step
        sharing.advance(now)
        for token in left:
            left[token] -= step * rates[path_of[token]]
        while task := sharing.pop_finished(now * (1 + 1e-10)):
            assert left.pop(task.number) == pytest.approx(0, abs=1e-5)


def test_an_incast_costs_its_flows_and_not_their_square():
    """Each start and end changes the rate of all 100,000 flows: 1e10 steps if naive."""
    senders = 100_000
    sharing = Sharing()
    sink = sharing.add_link(1.0)
    paths = [
        make_path(sharing, {sharing.add_link(1.0): 1.0, sink: 1.0}, 1.0, 1.0)
        for _ in range(senders)
    ]
    for token, path in enumerate(paths):
        sharing.start(path, 1.0 + token, Numbered(token))
        sharing.next_finish()
    for token in range(senders):
        now = sharing.next_finish()
        sharing.advance(now)
        assert sharing.pop_finished(now).number == token
    assert now == pytest.approx(senders * (senders + 1) / 2)
