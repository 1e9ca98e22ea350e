"""Read sparse columns in time that follows their stored entries."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length, pick
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, Columns, Samples
from treeforge.kernels.split.state import Sorter, Splitter


@inline
def locate_samples(samples: Samples, sorter: Sorter) -> None:
    """Note where the node's rows are. Fetching their ranks needs that."""
    sorter.first_place += len(sorter.place_of_row)  # above all that other nodes have noted
    for sample in range(samples.count):
        sorter.place_of_row[samples.row[sample]] = sorter.first_place + sample


@inline
def _list_entries(columns: Columns, samples: Samples, sorter: Sorter, feature: int) -> int:
    """Put the samples that have an entry into the sorter, and count them."""
    rows, n_samples, entries = samples.row, samples.count, sorter.order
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
        places, first_place = sorter.place_of_row, sorter.first_place
        for entry in range(first, stop):
            entries[count] = entry
            count += places[stored_rows[entry]] >= first_place
        for index in range(count):
            sample = places[stored_rows[entries[index]]] - first_place
            entries[index] = stored_ranks[entries[index]] << SAMPLE_BITS | sample
    return count


@kernel
def gather_sparse(columns: Columns, samples: Samples, sorter: Sorter, feature: int) -> None:
    """Give the samples their ranks in a feature."""
    ranks, entries, zero_rank = samples.rank, sorter.order, columns.zero_rank[feature]
    for sample in range(samples.count):
        ranks[sample] = zero_rank
    for index in range(_list_entries(columns, samples, sorter, feature)):
        ranks[entries[index] & SAMPLE_MASK] = entries[index] >> SAMPLE_BITS


@kernel
def list_stored_samples(splitter: Splitter, feature: int) -> bool:
    """As `list_all_samples`, but without the zeros, whose sums follow from the totals."""
    sorter, order = splitter.sorter, splitter.sorter.order
    count = sorter.n_listed = _list_entries(splitter.columns, splitter.samples, sorter, feature)
    if count == 0:
        return False
    splitter.methods.sort(sorter, count)
    has_zeros = count < splitter.samples.count
    return has_zeros | (order[0] >> SAMPLE_BITS != order[count - 1] >> SAMPLE_BITS)
