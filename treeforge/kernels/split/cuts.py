"""Choose the quickest exact way to search one feature's ranks."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length
from treeforge.kernels.split.left import padded
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.split.sweep import sort_and_sweep

MAX_PAIRED_SAMPLES = 48
MAX_BUCKETS = 4096
MAX_COMPONENT_CELLS = 1 << 15
_ALWAYS_PAIRED = 16
_MIN_BUCKET_BITS = 3


@inline
def _search_pairs(splitter: Splitter, low: int, high: int, one_category: bool) -> bool:
    """Search pairwise if that is possible and quickest; say whether it was."""
    count = splitter.samples.count
    if count > splitter.pairs.max_samples or splitter.attempt.direction:
        return False
    if count > _ALWAYS_PAIRED and high - low < count // 2:
        return False
    if splitter.totals.n_components:
        splitter.cut_methods.search_component_pairs(splitter, low, high, one_category)
    else:
        splitter.cut_methods.search_pairs(splitter, low, high, one_category)
    return True


@inline
def _affordable_buckets(splitter: Splitter) -> int:
    """How many buckets cost about as much as the samples do."""
    count, width = splitter.samples.count, padded(splitter.totals.n_components)
    most = splitter.histogram.max_buckets
    if width:
        return min(16 * count // (width + 16), MAX_COMPONENT_CELLS // width, most)
    return min(2 * count, most)


@kernel
def search_cuts(splitter: Splitter, low: int, high: int) -> None:
    """Offer the best cut of the ranks."""
    if _search_pairs(splitter, low, high, False):
        return
    count, affordable = splitter.samples.count, _affordable_buckets(splitter)
    # About 8 √n buckets: then a bucket's bound is close to the gains at its edges.
    bucket_bits = min((bit_length(count) >> 1) + 3, bit_length(affordable) - 1)
    if high - low < min(affordable, max(count >> 1, 2 << max(bucket_bits, 0))):
        splitter.cut_methods.search_histogram(splitter, low, high, 0, False)
    elif bucket_bits >= _MIN_BUCKET_BITS and count > MAX_PAIRED_SAMPLES:
        shift = bit_length(high - low) - bucket_bits
        splitter.cut_methods.search_histogram(splitter, low, high, shift, False)
    else:
        sort_and_sweep(splitter, low, high)


@inline
def search_single_categories(splitter: Splitter, low: int, high: int) -> bool:
    """Offer each rank against the rest, if that can be done without sorting; say whether it was."""
    if _search_pairs(splitter, low, high, True):
        return True
    goes_by_sample = splitter.histogram.max_buckets > 0 and splitter.totals.n_components == 0
    if not goes_by_sample and high - low >= _affordable_buckets(splitter):
        return False
    splitter.cut_methods.search_histogram(splitter, low, high, 0, True)
    return True
