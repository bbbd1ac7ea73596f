"""How contenders are timed."""

import math
import time


def seconds(run, theta):
    start = time.perf_counter()
    run(theta)
    return time.perf_counter() - start


def first_and_best(run, *points, budget=0.3):
    """The seconds of the first call, and the least of the later ones. They take turns on points."""
    times = []
    while len(times) < 4 or sum(times[1:]) < budget:
        times.append(seconds(run, points[len(times) % len(points)]))
    return times[0], min(times[1:])


def race(runs, theta, rounds=5, burst=0.08, rest=0.13):
    """The least seconds for a call. The rest lets the last contender's threads stop spinning."""
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(rest)
            times = []
            while len(times) < 2 or sum(times) < burst:
                times.append(seconds(run, theta))
            best[name] = min(best[name], *times)
    return best
