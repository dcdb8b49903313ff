"""Timing on a noisy machine: rivals take turns, and a time is the lowest of the rounds' medians."""

from statistics import median
from time import perf_counter, sleep

ROUNDS, ROUND_SECONDS = 7, 0.15


def least_times(runs, rounds=ROUNDS, round_seconds=ROUND_SECONDS, pause=0.1):
    """Seconds for each function in a dict of them. Noise can only raise these."""
    times = [{name: _one_round(run, round_seconds, pause) for name, run in runs.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in runs}


def _one_round(run, round_seconds, pause):
    sleep(pause)  # for the last one's threads to stop spinning
    run()
    seconds = []
    while len(seconds) < 3 or sum(seconds) < round_seconds:
        started = perf_counter()
        run()
        seconds.append(perf_counter() - started)
    return median(seconds)
