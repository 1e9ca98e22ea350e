"""What sets one kind of tree apart from another."""

from dataclasses import dataclass

from treeforge.kernels.criteria import criterion_named

NO_LIMIT = 2**62


@dataclass(frozen=True)
class C45Rules:
    """What C4.5 adds to a recipe. A `confidence` of None leaves the tree unpruned."""

    min_weight: float
    has_extra_rules: bool
    confidence: float | None
    raises_subtrees: bool
    training_weight: float


@dataclass(frozen=True)
class Recipe:
    """How to grow a tree. Fields mean what the estimators' parameters do, with sizes in rows."""

    criterion: str
    splitter: str = "best"
    categorical_split: str = "one_vs_rest"
    missing: str = "random"
    max_depth: int = NO_LIMIT
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int = NO_LIMIT
    max_leaf_nodes: int | None = None
    min_impurity: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: tuple[int, ...] = ()
    fits_monotonic_leaves: bool = False
    """See `make_monotonic`. Without it, a forest's trees stay monotonic when they are shrunk."""
    interaction_cst: tuple[tuple[int, ...], ...] = ()
    """Groups of features that cover them all. Those on a path from the root share a group."""
    c45: C45Rules | None = None
    in_ensemble: bool = False
    """Ties between features go by the seed, and inner nodes keep no record that can be derived."""

    @property
    def impurity(self) -> str:
        """The measure that `criterion` is built on."""
        return criterion_named(self.criterion).impurity_name

    @property
    def records_inner_nodes(self) -> bool:
        """Whether every node gets a record of its own."""
        is_derivable = criterion_named(self.criterion).is_summable
        may_become_leaves = self.max_leaf_nodes is not None or self.ccp_alpha > 0
        return (
            not (self.in_ensemble and is_derivable) or may_become_leaves or bool(self.monotonic_cst)
        )
