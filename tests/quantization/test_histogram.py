import numpy as np
import pytest

from workbench.analysis.compare.distance import Distance
from workbench.analysis.histogram import Histogram


def squared_error(values, low, high):
    step = (high - low) / 255
    return np.mean((np.rint(values.clip(low, high) / step) * step - values) ** 2)


def test_histograms_add_up_to_that_of_all_the_values(rng):
    parts = [rng.normal(shift, scale, 500).astype("f4") for shift, scale in ((0, 1), (-40, 3), (0, 1e-4))]
    whole = Histogram.of(np.concatenate(parts))
    for order in (parts, parts[::-1]):
        total = sum(map(Histogram.of, order), Histogram())
        assert np.array_equal(total.bins, whole.bins) and np.array_equal(total.counts, whole.counts)
        assert (total.low, total.high) == (min(map(min, parts)), max(map(max, parts)))


def test_percentiles_and_counts_are_numpys(rng):
    values = rng.laplace(0, 3, 200_000).astype("f4")
    histogram, edges = Histogram.of(values), np.linspace(-9, 9, 8)
    assert histogram.percentiles(99.9) == pytest.approx(np.percentile(values, [0.1, 99.9]), rel=0.01)
    assert histogram.percentiles(100) == histogram.extremes() == (values.min(), values.max())
    assert histogram.between(edges) == pytest.approx(np.histogram(values, edges)[0], rel=0.01)


def test_the_least_squares_range_is_as_good_as_a_search_on_the_values(rng):
    values = np.maximum(rng.laplace(0, 1, 400_000), 0).astype("f4")
    best = min(squared_error(values, 0, high) for high in np.linspace(4, values.max(), 40))
    assert squared_error(values, *Histogram.of(values).least_squares()) < 1.02 * best
    assert best < 0.95 * squared_error(values, 0, values.max())


def test_what_is_not_finite_is_counted_apart():
    histogram = Histogram.of(np.array([1, np.nan, np.inf, 2], "f4"))
    assert (histogram.total, histogram.broken, histogram.extremes()) == (2, 2, (0, 2))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([3, 5, -np.inf, np.nan], 0.2), ([3, 4, np.inf, np.nan], np.inf), ([3, 4, -np.inf, 0], np.inf), ([3, 4], np.inf)],
)
def test_distance(actual, expected):
    distance = Distance()
    distance.add(np.array([3, 4, -np.inf, np.nan]), np.array(actual))
    assert float(distance) == pytest.approx(expected)
