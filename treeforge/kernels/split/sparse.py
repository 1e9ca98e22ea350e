"""Search sparse columns in time that follows their stored entries.

The node's samples without an entry are merged into one for each component.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length, pick
from treeforge._jit.simd import load, store, vector_of
from treeforge.kernels.split.data import Columns, Samples
from treeforge.kernels.split.features import search_gathered
from treeforge.kernels.split.left import clear_left, move_sample
from treeforge.kernels.split.moments import need_moments
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK, Sparse
from treeforge.kernels.split.state import Splitter


@inline
def locate_samples(samples: Samples, sparse: Sparse) -> None:
    """Note where the node's rows are. Fetching their ranks needs that."""
    for sample in range(samples.count):
        sparse.place_of_row[samples.row[sample]] = sample


@kernel
def choose_sparse(splitter: Splitter) -> None:
    """Locate the samples, then choose as for dense columns."""
    locate_samples(splitter.samples, splitter.sparse)
    need_moments(splitter)
    splitter.totals.is_counted = False  # merged samples have no counts
    splitter.methods.choose_located(splitter)


@inline
def _find_entries(
    columns: Columns, samples: Samples, sparse: Sparse, feature: int
) -> tuple[int, int, int]:
    """List the samples with an entry; return their number and the range of all ranks."""
    rows, n_samples, entries = samples.row, samples.count, sparse.entries
    first, stop = columns.rank_start[feature], columns.rank_start[feature + 1]
    stored_rows, stored_ranks, count = columns.stored_row, columns.stored_rank, 0
    if 2 * n_samples * bit_length(stop - first) < stop - first:
        for sample in range(n_samples):
            entry, size = first, stop - first
            while size > 1:
                entry += pick(stored_rows[entry + (size >> 1)] <= rows[sample], size >> 1, 0)
                size -= size >> 1
            entries[count] = stored_ranks[entry] << SAMPLE_BITS | sample
            count += stored_rows[entry] == rows[sample]
    else:
        places = sparse.place_of_row
        for entry in range(first, stop):
            sample = min(places[stored_rows[entry]], n_samples - 1)  # other nodes' are stale
            entries[count] = stored_ranks[entry] << SAMPLE_BITS | sample
            count += rows[sample] == stored_rows[entry]
    low = high = columns.zero_rank[feature] if count < n_samples else entries[0] >> SAMPLE_BITS
    for index in range(count):
        rank = entries[index] >> SAMPLE_BITS
        low, high = min(low, rank), max(high, rank)
    return count, low, high


@inline
def _spread_ranks(samples: Samples, sparse: Sparse, zero_rank: int, n_entries: int) -> None:
    ranks, entries = samples.rank, sparse.entries
    for sample in range(samples.count):
        ranks[sample] = zero_rank
    for index in range(n_entries):
        ranks[entries[index] & SAMPLE_MASK] = entries[index] >> SAMPLE_BITS


@kernel
def gather_sparse(
    columns: Columns, samples: Samples, sparse: Sparse, feature: int
) -> tuple[int, int]:
    """A `Gather` for sparse columns."""
    n_entries, low, high = _find_entries(columns, samples, sparse, feature)
    _spread_ranks(samples, sparse, columns.zero_rank[feature], n_entries)
    return low, high


@inline
def _merge(splitter: Splitter, zero_rank: int, n_entries: int) -> None:
    """Fill `merged` with the samples that have an entry, and the sums of the others."""
    samples, totals, left = splitter.samples, splitter.totals, splitter.left
    entries, merged = splitter.sparse.entries, splitter.sparse.merged
    clear_left(splitter)
    for index in range(n_entries):
        sample = entries[index] & SAMPLE_MASK
        move_sample(splitter, sample, 1.0)
        merged.rank[index] = entries[index] >> SAMPLE_BITS
        store(merged.moments, 4 * index, load(samples.moments, 4 * sample, 4))
        merged.component[index] = samples.component[sample]
        merged.amount[index] = samples.amount[sample]
    rows, residual = totals.rows - left.rows, -left.residual
    merged.count = n_entries + max(1, totals.n_components)
    for index in range(n_entries, merged.count):
        component, weight = index - n_entries, totals.weight - left.weight
        if totals.n_components:
            weight = totals.component_total[component] - left.components[component]
        weight = max(weight, totals.weight * 1e-100)
        merged.rank[index] = zero_rank
        merged.component[index], merged.amount[index] = component, weight
        store(merged.moments, 4 * index, vector_of(weight, residual, abs(residual), rows))
        rows = 0.0


@kernel
def try_sparse_feature(splitter: Splitter, feature: int) -> bool:
    """Offer the best split of a sparse column; say whether it varies."""
    columns, samples, sparse = splitter.columns, splitter.samples, splitter.sparse
    n_entries, low, high = _find_entries(columns, samples, sparse, feature)
    if low == high:
        return False
    is_mergeable = splitter.targets.n_outputs == 1 and not splitter.criterion.follows_samples
    is_mostly_zero = 2 * (n_entries + splitter.totals.n_components) < samples.count
    if is_mergeable and is_mostly_zero and high != columns.missing_rank[feature]:
        _merge(splitter, columns.zero_rank[feature], n_entries)
        splitter.samples = sparse.merged
    else:
        _spread_ranks(samples, sparse, columns.zero_rank[feature], n_entries)
    search_gathered(splitter, feature, low, high)
    splitter.samples = samples
    return True
