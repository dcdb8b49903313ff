"""Timing on a noisy machine: rivals take turns, and a time is the lowest of the rounds' medians."""

from statistics import median
from time import perf_counter, sleep

ROUNDS, ROUND_SECONDS = 7, 0.15


def least_times(runs):
    """Seconds for each function in a dict of them. Noise can only raise these."""
    rounds = [{name: _one_round(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    return {name: min(each[name] for each in rounds) for name in runs}


def _one_round(run):
    sleep(0.1)  # for the last one's threads to stop spinning
    run()
    seconds = []
    while len(seconds) < 3 or sum(seconds) < ROUND_SECONDS:
        started = perf_counter()
        run()
        seconds.append(perf_counter() - started)
    return median(seconds)
