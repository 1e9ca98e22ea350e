"""Pictures of a model. `tree_svg` needs nothing more; the others import Matplotlib when called."""

from treeforge.plot.charts import plot_importances, plot_oob_curve, plot_pruning_path
from treeforge.plot.dependence import plot_partial_dependence
from treeforge.plot.regions import plot_regions
from treeforge.plot.survival import plot_survival
from treeforge.plot.tree import plot_tree, tree_svg
from treeforge.plot.tuning import plot_tuning

__all__ = [
    "plot_importances",
    "plot_oob_curve",
    "plot_partial_dependence",
    "plot_pruning_path",
    "plot_regions",
    "plot_survival",
    "plot_tree",
    "plot_tuning",
    "tree_svg",
]
