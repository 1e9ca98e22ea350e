"""Curves and maps over a column's grid. Missing values get a strip beside the axis."""

from typing import Any

import numpy as np

from treeforge.data.schema import Column
from treeforge.explain.grids import Floats, decoded
from treeforge.export.colours import GREY, WHITE
from treeforge.plot.canvas import FARTHEST, LITERAL, pyplot, side_legend
from treeforge.plot.shapes import MUTED, one_line

_MAX_CATEGORIES, _MAX_MARKED = 30, 20
_UNITS = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6}
_STRIP, _SPACE = 0.09, 0.02  # as shares of the axes
# Each is sparser than the one drawn before it, so that equal curves show through each other.
_DASHES = (
    "-",
    *((0, (on, off)) for on, off in ((5, 1.5), (3, 2), (1.5, 2), (1, 3), (1, 4), (1, 5))),
)
MAX_CURVES = len(_DASHES)
_SLANT = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}


class GridAxis:
    """A column's grid in rising order, with missing last, and where its points are drawn."""

    def __init__(self, column: Column, grid: Floats, cells: Floats) -> None:
        self.column, self.title, self._cells = column, one_line(column.name, 60), cells
        self.is_discrete = column.is_coded or column.kind == "boolean"
        self.has_missing, known = bool(np.isnan(grid).any()), np.unique(grid[abs(grid) < FARTHEST])
        if not len(known):
            raise ValueError(f"Column {column.name!r} has no value in X to plot.")
        if self.is_discrete and len(known) > _MAX_CATEGORIES:
            counts = np.bincount(cells[cells >= 0].astype(int), minlength=len(column.categories))
            commonest = np.argsort(-counts[known.astype(int)], kind="stable")[:_MAX_CATEGORIES]
            self.title += f" (the {_MAX_CATEGORIES} commonest of {len(known):,})"
            known = known[np.sort(commonest)]
        self._unit = 1.0
        if column.kind == "duration":
            name = next((n for n, unit in _UNITS.items() if abs(known).max() > 2 * unit), "seconds")
            self._unit, self.title = _UNITS[name], f"{self.title} ({name})"
        self.known, self.grid = known, np.append(known, [np.nan] * self.has_missing)
        self.places = np.arange(len(known)) if self.is_discrete else self._shown(known)

    def _shown(self, values: Floats) -> Any:
        if self.column.kind == "datetime":
            return decoded(self.column, values).astype(object).map(_wall_time).to_numpy("M8[us]")
        return values / self._unit

    def names(self) -> list[str]:
        names = [one_line(self.column.decode_value(value), 24) for value in self.known]
        return names + ["missing"] * self.has_missing

    def label(self, axis: Any, **slant: Any) -> None:
        if self.is_discrete:
            names = self.names()[: len(self.known)]
            style = slant if max(map(len, names)) * len(names) > 50 else {}
            size = {"size": 8} if len(names) > _MAX_MARKED else {}
            axis.set_ticks(self.places, names, **LITERAL, **style, **size)
        elif self.column.kind == "datetime":
            from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

            axis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))
            labels = ConciseDateFormatter(axis.get_major_locator())
            labels.formats[1] = labels.zero_formats[1] = "%b %Y"  # the first tick may be no January
            labels.offset_formats[1] = ""
            axis.set_major_formatter(labels)
        elif not (self.places % 1).any():
            axis.get_major_locator().set_params(integer=True)

    def deciles(self) -> Any:
        """Those of the rows' own values that lie within the grid."""
        values = self._cells[np.isfinite(self._cells)]
        if len(values):
            values = np.quantile(values, np.arange(1, 10) / 10, method="lower")
        return self._shown(values[(self.known[0] <= values) & (values <= self.known[-1])])


def _wall_time(value: Any) -> Any:
    return value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def _strip(ax: Any, is_right: bool, is_top: bool) -> Any:
    """Small axes for the missing values of the column across, the column up, or both."""
    left, width = (1 + _SPACE, _STRIP) if is_right else (0, 1)
    bottom, height = (1 + _SPACE, _STRIP) if is_top else (0, 1)
    shared = {"sharex": None if is_right else ax, "sharey": None if is_top else ax}
    strip = ax.inset_axes((left, bottom, width, height), **shared)
    strip.spines[:].set_visible(False)
    strip.tick_params(bottom=False, labelbottom=False, left=False, labelleft=False)
    if is_right and not is_top:
        strip.set(xlim=(-0.5, 0.5), xticks=[0], xticklabels=["missing"])
        strip.tick_params(bottom=True, labelbottom=True)
    if is_top and not is_right:
        strip.set(ylim=(-0.5, 0.5), yticks=[0], yticklabels=["missing"])
        strip.tick_params(left=True, labelleft=True)
    return strip


def draw_curves(
    ax: Any, across: GridAxis, faint: Floats, curves: Floats, colours: Any
) -> list[Any]:
    """`faint` and `curves` have a row for each line. Returns a handle for each of `curves`."""
    n_known, is_joined = len(across.known), across.column.kind not in ("category", "boolean")
    marker = "o" if across.is_discrete or n_known <= _MAX_MARKED else ""
    ax.plot(across.places, faint[:, :n_known].T, color=GREY, lw=0.6, alpha=0.5)
    style = {"marker": marker, "ms": 5 if is_joined else 7, "lw": 2}
    shifts = 0.1 * (np.arange(len(curves)) - (len(curves) - 1) / 2)  # so that no dot hides another
    handles = []
    for curve, colour, shift, dashes in zip(curves, colours, shifts, _DASHES, strict=False):
        places, line = (across.places, dashes) if is_joined else (across.places + shift, "")
        handles += ax.plot(places, curve[:n_known], color=colour, ls=line, **style)
    if across.is_discrete:
        ax.set_xlim(-0.5, n_known - 0.5)
    elif len(deciles := across.deciles()):
        ax.vlines(deciles, 0, 0.025, MUTED, lw=1, transform=ax.get_xaxis_transform())
    ax.grid(axis="y", alpha=0.3)
    across.label(ax.xaxis, **_SLANT)
    if across.has_missing:
        strip = _strip(ax, is_right=True, is_top=False)
        strip.plot(np.zeros(len(faint)), faint[:, -1], "_", color=GREY, ms=12, mew=0.6, alpha=0.5)
        for curve, colour, shift in zip(curves, colours, shifts, strict=True):
            strip.plot(shift, curve[-1], "o", color=colour, ms=7)
        strip.spines["bottom"].set(visible=True, color=MUTED)
        strip.grid(axis="y", alpha=0.3)
    return handles


def draw_legend(
    ax: Any, handles: list[Any], names: list[str], title: str, across: GridAxis
) -> None:
    """Name the curves, to the right of the axes and their strip."""
    x = 1 + (_STRIP + _SPACE) * across.has_missing
    side_legend(ax, handles, names, x, title=title, alignment="left")


def draw_map(ax: Any, across: GridAxis, up: GridAxis, values: Floats, label: str) -> None:
    """Colour the plane by `values[across, up]`."""
    norm = pyplot().Normalize(values.min(), values.max())
    style = {"cmap": "viridis", "norm": norm, "rasterized": True}
    for is_right in {False, across.has_missing}:
        for is_top in {False, up.has_missing}:
            own = _strip(ax, is_right, is_top) if is_right or is_top else ax
            part = values[-1:] if is_right else values[: len(across.known)]
            part = part[:, -1:] if is_top else part[:, : len(up.known)]
            xs = _edges([0] if is_right else across.places)
            ys = _edges([0] if is_top else up.places)
            mesh = own.pcolormesh(xs, ys, part.T, **style)
    # The rows often fill only a corner of the plane.
    if not across.is_discrete and len(deciles := across.deciles()):
        ax.vlines(deciles, 0, 0.025, WHITE, lw=1.2, transform=ax.get_xaxis_transform())
    if not up.is_discrete and len(deciles := up.deciles()):
        ax.hlines(deciles, 0, 0.025, WHITE, lw=1.2, transform=ax.get_yaxis_transform())
    bar = ax.inset_axes((1.04 + (_STRIP + _SPACE) * across.has_missing, 0, 0.035, 1))
    ax.figure.colorbar(mesh, cax=bar).set_label(label, **LITERAL)
    across.label(ax.xaxis, **_SLANT)
    up.label(ax.yaxis)


def _edges(places: Any) -> Any:
    places = np.asarray(places)
    lone = np.timedelta64(12, "h") if places.dtype.kind == "M" else 0.5
    halves = np.diff(places) / 2 if len(places) > 1 else np.array([lone])
    return np.concatenate([places[:1] - halves[0], places[:-1] + halves, places[-1:] + halves[-1]])
