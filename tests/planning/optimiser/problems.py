"""Seeded packing problems, and plain checks of packings that share no code with the solver."""

import itertools
import math
from collections import Counter

import numpy as np

from moksu.planning.optimiser.problem import Bin, BinProblem, Item, Kinds


def kinds_of(*rows, supply=None, usage=None):
    """Each row is the room by resource, then the price."""
    table = np.array(rows, dtype=float)
    supply = np.array(supply or [math.inf] * len(rows), dtype=float)
    usage = np.zeros((len(rows), 0)) if usage is None else np.array(usage, dtype=float)
    return Kinds(table[:, :-1], table[:, -1], supply, usage)


def item(kinds, count, *demand, allowed=None, **rules):
    mask = np.ones(len(kinds), dtype=bool) if allowed is None else np.isin(range(len(kinds)), allowed)
    return Item(tuple(map(float, demand)), count, mask, **rules)


def cloud(random, zones=3):
    """Three families in six sizes by zone, with a fixed overhead and uneven prices. Usage is CPUs."""
    rows, usage = [], []
    for ratio, cpus, _ in itertools.product((2, 4, 8), (2, 4, 8, 16, 32, 64), range(zones)):
        price = cpus * (0.03 + 0.004 * ratio) * random.uniform(0.95, 1.1)
        rows.append((cpus * 1000 - 300, cpus * ratio * 950 - 500, 110, round(price, 4)))
        usage.append([cpus])
    return kinds_of(*rows, usage=usage)


def random_problem(random, workloads, *, most=12, rules=True, masks=0):
    kinds = cloud(random)
    choices = [None, None, *(range(zone, len(kinds), 3) for zone in range(3))]
    choices += [[*random.sample(range(len(kinds)), 20), len(kinds) - 1] for _ in range(masks)]
    items = []
    for _ in range(workloads):
        cpu = int(random.choice((100, 250, 500, 1000, 3000)) * random.uniform(0.7, 1.3))
        demand = (cpu, int(cpu * random.choice((0.5, 2, 4, 8))), 1)
        count = random.randint(1, most)
        if not rules:
            items.append(item(kinds, count, *demand))
            continue
        tags, avoids = (frozenset(tag for tag in range(3) if random.random() < 0.06) for _ in range(2))
        cap = random.choice((math.inf, math.inf, math.inf, 1, 2))
        allowed = random.choice(choices)
        items.append(item(kinds, count, *demand, allowed=allowed, max_per_bin=cap, tags=tags, avoids=avoids))
    return BinProblem(items, kinds, np.array([1e9]))


def price(problem, bins):
    return sum(problem.kinds.price[one.kind] for one in bins)


def left_out(problem, bins):
    placed = Counter()
    for one in bins:
        placed.update(one.contents)
        placed.update(problem.residents.get(one.kind, {}))
    return [each.count - placed[index] for index, each in enumerate(problem.items)]


def can_hold(problem, kind, contents):
    residents = problem.residents.get(kind, {})
    for index, copies in contents.items():
        one = problem.items[index]
        if copies < 1 or not one.allowed[kind] or copies + residents.get(index, 0) > one.max_per_bin:
            return False
        others = [problem.items[other] for other in {*contents, *residents} - {index}]
        if any(one.avoids & other.tags or one.tags & other.avoids for other in others):
            return False
    return all(
        sum(problem.items[index].demand[resource] * copies for index, copies in contents.items()) <= room
        for resource, room in enumerate(problem.kinds.room[kind])
    )


def assert_valid(problem, bins, *, complete=True):
    for one in bins:
        assert one.contents or one.kind in problem.residents
        assert can_hold(problem, one.kind, one.contents), one
    for kind, used in Counter(one.kind for one in bins).items():
        assert used <= problem.kinds.supply[kind]
    for index, limit in enumerate(problem.limits):
        assert sum(problem.kinds.usage[one.kind, index] for one in bins) <= limit + 1e-9
    left = left_out(problem, bins)
    assert min(left) >= 0
    assert not complete or max(left) == 0


def cheapest_holder(problem, contents):
    kinds = [kind for kind in range(len(problem.kinds)) if can_hold(problem, kind, contents)]
    return min(kinds, key=lambda kind: problem.kinds.price[kind], default=None)


def brute_force(problem):
    """The least price over every way to split the copies into bins, limits aside."""
    prices = {}

    def price_of(copies):
        if copies not in prices:
            kind = cheapest_holder(problem, Counter(copies))
            prices[copies] = math.inf if kind is None else problem.kinds.price[kind]
        return prices[copies]

    copies = [index for index, each in enumerate(problem.items) for _ in range(each.count)]
    return min(sum(map(price_of, split)) for split in _partitions(copies))


def _partitions(copies):
    if not copies:
        yield []
        return
    for split in _partitions(copies[1:]):
        yield [(copies[0],), *split]
        for index, part in enumerate(split):
            yield [*split[:index], (copies[0], *part), *split[index + 1 :]]


def one_bin_per_item(problem, most=3):
    """A valid and wasteful packing: a few copies of one item in each bin."""
    bins = []
    for index, each in enumerate(problem.items):
        step = int(min(each.max_per_bin, most))
        for done in range(0, each.count, step):
            contents = {index: min(step, each.count - done)}
            bins.append(Bin(cheapest_holder(problem, contents), contents))
    return bins
