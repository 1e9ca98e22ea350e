import numpy as np

from treeforge.model.foreign import widen_thresholds


def test_a_widened_threshold_is_the_last_value_that_rounds_to_the_left():
    rng, limits = np.random.default_rng(0), np.finfo(np.float32)
    singles = rng.integers(2**32, size=20_000).astype(np.uint32).view(np.float32)
    singles = singles[np.isfinite(singles)].astype(float)
    edges = np.array([0, 1, 0.1, 1e-320, 1e300, limits.max, limits.tiny, limits.smallest_subnormal])
    thresholds = np.concatenate([singles, singles * (1 + 2.0**-24), edges, -edges, [-np.inf]])
    widened = widen_thresholds(thresholds)
    with np.errstate(over="ignore"):
        assert (widened.astype(np.float32) <= thresholds).all()
        assert (np.nextafter(widened, np.inf).astype(np.float32) > thresholds).all()


def test_the_split_on_missing_values_keeps_its_infinite_threshold():
    assert widen_thresholds(np.array([np.inf])).tolist() == [np.inf]
