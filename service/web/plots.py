"""A report's plots, as SVG. Each is small enough to be read at a phone's width."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from service.web.views import Array, Scale, View, dimensions, over_time, view
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.certificate import SampleSize

_MOST_MARKS = 60
_MOST_STEPS = 500
_MOST_TILES = 250
_MOST_NAMES = 12
_INK, _BAND, _ACCENT, _GREY = "#17508f", "#c3d8f0", "#a8430b", "#5b6470"
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "wmdp",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


@dataclass
class Plot:
    title: str
    caption: str = ""
    source: str = ""
    """A data URL. As an image, an SVG can run nothing, whatever text it holds."""


def policy_plots(table: DecisionTable, through: int, ended: Array | None = None) -> list[Plot]:
    """One for each action variable. A horizon's is by step, and also at one step if a plane.

    The cells in which the run has `ended` take no action, and are left blank.
    """
    policy, plots = table.policy, list[Plot]()
    ended = np.zeros(policy.table.size, bool) if ended is None else ended
    if ended.all():
        return plots
    through = int(ended.argmin()) if ended[through] else through
    still, moving = view(policy, through, dimensions(policy)), over_time(policy, through)
    cuts = [still] if moving is None else [moving, *[still] * (len(still.scales) > 1)]
    for name in policy.actions[0]:
        values = list(dict.fromkeys(action[name] for action in policy.actions))
        scale = Scale.of({"name": name, "values": values})
        places = dict(zip((values[i] for i in scale.order), scale.centres, strict=True))
        levels = np.array([places[action[name]] for action in policy.actions])
        for cut in cuts:
            heights = levels[policy.table[cut.cells]]
            blank = ended[cut.cells]
            title = "Policy" if name == "action" else f"Policy: {name}"
            plot = _drawn(title, cut, np.where(blank, np.nan, heights), scale)
            plot.caption += " Blank where the run is over." * bool(blank.any())
            plots.append(plot)
    return plots


def value_plots(table: DecisionTable, through: int, quantity: str) -> list[Plot]:
    """The value with its band, and the loss bound where it differs between states."""
    policy = table.policy
    line, plane = view(policy, through, 1), view(policy, through, dimensions(policy))
    moving = over_time(policy, through)
    if moving and len(moving.scales) == 1:
        line = plane = moving
    plots = [_band(line, table, quantity)]
    for cut in (plane, moving):
        if (
            cut
            and len(cut.scales) > 1
            and _varies(estimate := _bounded(table, table.estimate, cut))
        ):
            plots.append(_tiles(f"Estimated {quantity}", cut, estimate))
    losses, sizes = (_bounded(table, each, plane) for each in (table.loss_bound, table.estimate))
    # A bound that is all rounding has no shape worth seeing.
    if _varies(losses) and np.nanmax(losses) > 1e-6 * np.nanmax(np.abs(sizes)):
        plots.append(_drawn("Loss bound in each state", plane, _largest_of_groups(plane, losses)))
    if np.isnan(losses).any():
        for plot in plots:
            plot.caption += " Blank where the total may be infinite."
    return plots


def _bounded(table: DecisionTable, values: Array, cut: View) -> Array:
    """NaN where a state has no bound. Plots leave that blank."""
    finite = np.isfinite(table.lower[cut.cells]) & np.isfinite(table.upper[cut.cells])
    return np.where(finite, values[cut.cells], np.nan)


def _drawn(title: str, cut: View, heights: Array, action: Scale | None = None) -> Plot:
    return (_steps if len(cut.scales) == 1 else _tiles)(title, cut, heights, action)


def _largest_of_groups(cut: View, heights: Array) -> Array:
    """One cell stands for its neighbours in a plot, and must not hide a larger bound of theirs."""
    for axis, scale in enumerate(cut.scales):
        firsts = scale.groups(_MOST_STEPS if len(cut.scales) == 1 else _MOST_TILES)[0]
        largest = np.maximum.reduceat(heights, firsts, axis)
        heights = largest.repeat(np.diff(firsts, append=scale.size), axis)
    return heights


def sample_size_plot(advice: SampleSize, loss_bound: float) -> Plot:
    plot = Plot("Loss bound against samples", "An estimate from the present data, not a guarantee.")
    samples = [float(point.samples) for point in advice.curve]
    bounds = [point.loss_bound for point in advice.curve]
    with _drawing(plot) as axes:
        axes.plot(samples, bounds, ".-", color=_INK, label="expected")
        axes.plot(max(advice.current, 1), loss_bound, "D", color="black", label="now")
        axes.axhline(advice.target_loss, color=_ACCENT, linestyle="--", lw=1, label="aim")
        if advice.floor > 0.01 * advice.target_loss:
            axes.axhline(advice.floor, color=_GREY, linestyle=":", label="floor")
        if advice.recommended:
            axes.plot(float(advice.recommended), advice.target_loss, "o", color=_ACCENT)
        axes.set(xscale="log", xlabel="samples", ylabel="loss bound")
        axes.set_ylim(bottom=0)
        low, high = axes.get_xlim()
        steps = (1,) if high > 60 * low else (1, 2, 5)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        _legend(axes)
    return plot


def backtest_plots(paid: Array, seconds: Array | None, quantity: str, maximise: bool) -> list[Plot]:
    """`paid` has a row for the certified policy and, if there is one, for the baseline."""
    rows = np.unique(np.linspace(0, paid.shape[1] - 1, _MOST_STEPS).round().astype(int))
    totals, times = paid.cumsum(axis=1)[:, rows], rows + 1
    # Episodes may each go over the same dates.
    if dated := seconds is not None and (np.diff(seconds) >= 0).all() and np.ptp(seconds) > 0:
        times = np.asarray(seconds)[rows].astype("datetime64[s]")

    def mark_times(axes: Axes) -> None:
        if dated:
            locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set_xlabel("held-out row")

    plots = [Plot(f"Cumulative {quantity}")]
    marker = "o" if rows.size == 1 else ""
    with _drawing(plots[0]) as axes:
        axes.plot(times, totals[0], color=_INK, lw=1.8, marker=marker, label="this policy")
        if len(totals) > 1:
            axes.plot(times, totals[1], color=_ACCENT, ls="--", marker=marker, label="baseline")
        mark_times(axes)
        _legend(axes)
    if len(totals) > 1:
        caption = "A steady rise is better evidence than a few leaps."
        plots.append(Plot("Cumulative saving on the baseline", caption))
        saving = (totals[0] - totals[1]) * (1 if maximise else -1)
        with _drawing(plots[1]) as axes:
            axes.fill_between(times, saving, color=_BAND, lw=0)
            axes.plot(times, saving, color=_INK, lw=1.5, marker=marker)
            axes.axhline(0, color=_GREY, lw=0.8)
            mark_times(axes)
    return plots


def _steps(title: str, cut: View, heights: Array, action: Scale | None = None) -> Plot:
    (scale,) = cut.scales
    firsts, edges = scale.groups(_MOST_STEPS)
    plot = Plot(title, _caption(cut, firsts.size))
    with _drawing(plot) as axes:
        if _marked(scale):
            axes.plot(scale.centres, heights, "o", color=_INK, markersize=4)
        elif scale.names:
            axes.plot(scale.centres[firsts], heights[firsts], ".", color=_INK, markersize=3)
        else:
            axes.stairs(heights[firsts], edges, baseline=None, color=_INK, lw=1.5)
        _mark_axis(axes.xaxis, scale)
        if action:
            _mark_axis(axes.yaxis, action)
        else:
            axes.set(
                ylabel="loss bound",
                ylim=(0, 1.08 * np.nanmax(heights) if _varies(heights) else None),
            )
    return plot


def _band(cut: View, table: DecisionTable, quantity: str) -> Plot:
    (scale,) = cut.scales
    firsts, edges = scale.groups(_MOST_STEPS)
    lower = np.minimum.reduceat(_bounded(table, table.lower, cut), firsts)
    upper = np.maximum.reduceat(_bounded(table, table.upper, cut), firsts)
    estimate = _bounded(table, table.estimate, cut)[firsts]
    wide = bool((upper > lower).any())
    caption = "The band holds this policy's true value, and the best policy's too." * wide
    plot = Plot(quantity.capitalize(), f"{caption} {_caption(cut, firsts.size)}".strip())
    with _drawing(plot) as axes:
        if _marked(scale):
            width = 0.7 * np.diff(edges).min()
            axes.bar(
                scale.centres, upper - lower, width, lower, color=_BAND, label="guaranteed band"
            )
            axes.plot(scale.centres, estimate, "o", color=_INK, markersize=4, label="estimate")
        else:
            ends = lower.repeat(2), upper.repeat(2)
            axes.fill_between(
                edges.repeat(2)[1:-1], *ends, color=_BAND, lw=0, label="guaranteed band"
            )
            axes.stairs(estimate, edges, baseline=None, color=_INK, lw=1.5, label="estimate")
        axes.use_sticky_edges = False
        low, high = float(np.fmin.reduce(lower)), float(np.fmax.reduce(upper))
        if low <= high and not _varies(np.array([low, high])):
            margin = 0.05 * abs(high) or 1.0
            axes.set_ylim(low - margin, high + margin)
        _mark_axis(axes.xaxis, scale)
        if wide:
            _legend(axes)
    return plot


def _tiles(title: str, cut: View, heights: Array, action: Scale | None = None) -> Plot:
    (columns, x), (rows, y) = (scale.groups(_MOST_TILES) for scale in cut.scales)
    heights = heights[np.ix_(columns, rows)].T
    plot = Plot(title, _caption(cut, heights.size))
    with _drawing(plot) as axes:
        if action and (action.names or action.size <= _MOST_NAMES):
            shades = matplotlib.colormaps["viridis"](np.linspace(0.1, 0.9, action.size))
            colours, norm = ListedColormap(shades), BoundaryNorm(action.edges, action.size)
            mesh = axes.pcolormesh(x, y, heights, cmap=colours, norm=norm, rasterized=True)
        else:
            mesh = axes.pcolormesh(x, y, heights, rasterized=True)
        key = axes.figure.colorbar(mesh)
        key.minorticks_off()
        if action:
            _mark_axis(key.ax.yaxis, action)
        for axis, scale in zip((axes.xaxis, axes.yaxis), cut.scales, strict=True):
            _mark_axis(axis, scale)
    return plot


@contextmanager
def _drawing(plot: Plot) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser sets the text, and has glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(4.2, 2.9), layout="constrained")
        yield figure.add_subplot()
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    plot.source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _mark_axis(axis: Axis, scale: Scale) -> None:
    axis.set_label_text(_short(scale.name, 36))
    if scale.names:
        places = scale.groups(_MOST_NAMES)[0]
        names = [_short(scale.names[place], 14) for place in places]
        crowded = isinstance(axis, XAxis) and len(names) * max(map(len, names)) > 36
        slant = _SLANT if crowded else {}
        axis.set_ticks(scale.centres[places], names, **slant)
        axis.set_view_interval(scale.edges[0], scale.edges[-1], ignore=True)
    else:
        whole = not scale.continuous and not np.any(scale.centres % 1)
        axis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10], min_n_ticks=1))


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, columnspacing=1)


def _caption(cut: View, drawn: int) -> str:
    held = f"At {cut.held}. " if cut.held else ""
    if drawn == cut.cells.size:
        return held
    return f"{held}Drawn at {drawn:,} of {cut.cells.size:,} states or cells."


def _marked(scale: Scale) -> bool:
    """Few enough separate states for each to have a mark of its own."""
    return not scale.continuous and scale.size <= _MOST_MARKS


def _varies(values: Array) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and np.ptp(finite) > 1e-5 * np.abs(finite).max())


def _short(text: str, most: int) -> str:
    # XML cannot hold some characters that a name read from a table can.
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"
