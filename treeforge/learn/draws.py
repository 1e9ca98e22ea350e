"""What a fitted ensemble keeps of its sampling, so that it can draw each member's rows again."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treeforge.learn.sampling import BY_ROW, Sampling
from treeforge.learn.training import Training

_RULE = ("seed", "n_rows", "n_draws", "repeats_rows", "is_honest", "bag_size")
_IN_EARLIER_RELEASES = {"sets_aside": False, "is_honest": False, "bag_size": 1}


def _checksum(training: Training) -> int:
    return zlib.crc32(training.y.ravel().data)


@dataclass(frozen=True, eq=False)
class Draws:
    """A sampling, and checksums by which to recognise its X and y.

    A model file does not hold the weights and groups, but the flags say that there were some.
    """

    sampling: Sampling
    is_weighted: bool
    is_grouped: bool
    checksum: int
    features_checksum: int | None

    @classmethod
    def of(cls, training: Training, sampling: Sampling) -> "Draws":
        """The record of drawing from these rows."""
        flags = sampling.weights is not None, sampling.groups is not None
        return cls(sampling, *flags, _checksum(training), training.source.checksum())

    @property
    def lacks(self) -> str | None:
        """What the draws depend on, but the record does not hold."""
        if self.is_grouped and self.sampling.groups is None:
            return "groups"
        return "weights" if self.is_weighted and self.sampling.weights is None else None

    def fits(self, training: Training, sampling: Sampling) -> bool:
        """Whether these are the rows and the rule of the draws, as far as the record tells."""
        own = self.sampling
        return (
            training.source.n_rows == own.n_rows
            and all(getattr(own, name) == getattr(sampling, name) for name in _RULE)
            and self.is_weighted == (sampling.weights is not None)
            and self.is_grouped == (sampling.groups is not None)
            and all(
                kept is None or np.array_equal(kept, np.asarray(given))
                for kept, given in ((own.weights, sampling.weights), (own.groups, sampling.groups))
            )
            and self.checksum == _checksum(training)
            and self.features_checksum in (None, training.source.checksum())
        )

    def to_state(self, with_weights: bool) -> dict[str, Any]:
        """The record as plain values."""
        names = (*_RULE, "sets_aside", *(BY_ROW if with_weights else ()))
        own = {name: value for name, value in vars(self).items() if name != "sampling"}
        return own | {name: getattr(self.sampling, name) for name in names}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Draws":
        """The inverse of `to_state`. Release 0.2.0 had no groups, and set no rows aside."""
        fields: dict[str, Any] = {name: state.get(name) for name in BY_ROW}
        state = {**_IN_EARLIER_RELEASES, **state}
        sampling = Sampling(**fields, **{name: state[name] for name in (*_RULE, "sets_aside")})
        if sampling.n_rows < 1:  # a damaged file must not reach the kernel
            raise ValueError("the record of the rows that were drawn is wrong")
        flags = state["is_weighted"], state.get("is_grouped", False)
        return cls(sampling, *flags, state["checksum"], state.get("features_checksum"))
