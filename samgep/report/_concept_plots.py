"""The figures of a concept-embedding benchmark, each from one table of `samgep.mce.Benchmark`."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from samgep.report._figures import COLOURS, TRUTH, colour, panels, plain

HEAT_MAP_SETS = 33
MARKERS = "o^sD"


def plot_hits(average: pd.DataFrame) -> Figure:
    """Hits@k% against k, with its interval and chance: a column for each source, a row for each n_seeds.

    Args:
        average: The table of that name from `samgep.mce.benchmark`.

    Returns:
        The figure.
    """
    methods = list(average["method"].unique())
    sources, seed_counts = average["source"].unique(), average["n_seeds"].unique()
    figure, axes = panels(len(sources) * len(seed_counts), len(sources), (3.9, 3.3), share_y=True)
    for ax, (n_seeds, source) in zip(axes, ((n, s) for n in seed_counts for s in sources), strict=True):
        rows = average[(average["source"] == source) & (average["n_seeds"] == n_seeds)]
        for method, curve in rows.groupby("method", sort=False):
            _draw(ax, curve["k"], curve, method, colour(methods.index(method)))
        ax.plot(curve["k"], curve["chance"], ":", color=TRUTH, label="chance")
        _log_ticks(ax, curve["k"])
        ax.set(title=f"{plain(source)}, {_seeds(n_seeds)}", xlabel="k", ylabel="Hits@k%")
    lines = {line.get_label(): line for ax in axes for line in ax.lines}
    named = {name: lines[name] for name in (*methods, "chance")}
    figure.legend(named.values(), named, loc="outside lower center", ncols=3 * len(sources), frameon=False)
    axes[0].set_ylim(bottom=0)
    return figure


def plot_hits_by_set(per_set: pd.DataFrame) -> Figure:
    """A heat map of the largest sets by embedding, for each n_seeds.

    Args:
        per_set: The table of that name from `samgep.mce.benchmark`.

    Returns:
        The figure.
    """
    sizes = per_set.groupby("set")["size"].max().nlargest(HEAT_MAP_SETS)
    per_set = per_set.assign(embedding=_titles(per_set))
    embeddings, groups = per_set["embedding"].unique(), per_set.groupby("n_seeds")
    size = (4 / len(groups) + 0.8 + 0.4 * len(embeddings), 2.2 + 0.24 * len(sizes))
    figure, axes = panels(len(groups), len(groups), size, share_y=True)
    for ax, (n_seeds, rows) in zip(axes, groups, strict=True):
        grid = rows.pivot(index="set", columns="embedding", values="hits").reindex(
            sizes.index, columns=embeddings
        )
        image = ax.imshow(grid, vmin=0, vmax=1, cmap="viridis", aspect="auto")
        ax.set_xticks(range(len(embeddings)), embeddings, rotation=45, ha="right", fontsize=8)
        ax.set_yticks(range(len(sizes)), [f"{_short(name)} ({n})" for name, n in sizes.items()], fontsize=8)
        ax.set_title(_seeds(n_seeds))
    figure.colorbar(image, ax=axes, label=f"Hits@{per_set['k'].iloc[0]:g}%", shrink=0.5)
    return figure


def plot_sweeps(sweeps: pd.DataFrame) -> Figure:
    """Hits against each setting that was varied.

    Args:
        sweeps: The table of that name from `samgep.mce.benchmark`.

    Returns:
        The figure.
    """
    sweeps = sweeps.assign(embedding=_titles(sweeps))
    embeddings, groups = list(sweeps["embedding"].unique()), sweeps.groupby("setting", sort=False)
    figure, axes = panels(len(groups), 3, (4.2, 3.4))
    for ax, (setting, rows) in zip(axes, groups, strict=True):
        numeric = not any(isinstance(value, str) for value in rows["value"])
        for title, curve in rows.groupby("embedding", sort=False):
            _draw(ax, curve["value"].tolist(), curve, title, colour(embeddings.index(title)))
        if numeric and setting != "random_state":
            _log_ticks(ax, rows["value"])
        ax.set(xlabel=setting, ylabel=f"Hits@{rows['k'].iloc[0]:g}%", ylim=(0, 1.15 * sweeps["high"].max()))
        ax.legend(frameon=False, fontsize=7)
    return figure


def plot_concept_map(layout: pd.DataFrame) -> Figure:
    """The t-SNE map of each embedding, with concepts marked by their set.

    Args:
        layout: The table of that name from `samgep.mce.benchmark`.

    Returns:
        The figure.
    """
    groups = layout.groupby(_titles(layout), sort=False)
    figure, axes = panels(len(groups), 4, (max(3.2, 9 / len(groups)), 3.2))
    for ax, (title, rows) in zip(axes, groups, strict=True):
        sets = rows.groupby("set")
        marks = [
            ax.scatter(
                points["x"], points["y"], 9, colour(i), marker=MARKERS[i // len(COLOURS)], linewidths=0
            )
            for i, (_, points) in enumerate(sets)
        ]
        ax.set(title=title, xticks=[], yticks=[])
    figure.set_figheight(figure.get_figheight() + 1.2)
    names = [_short(name) for name, _ in sets]
    figure.legend(marks, names, loc="outside lower center", ncols=3, frameon=False, fontsize=8, markerscale=2)
    return figure


def _draw(ax: Axes, x: pd.Series | list, curve: pd.DataFrame, label: str, shade: str) -> None:
    ax.plot(x, curve["hits"], marker="o", markersize=3.5, color=shade, label=label)
    ax.fill_between(x, curve["low"], curve["high"], color=shade, alpha=0.15, linewidth=0)


def _log_ticks(ax: Axes, values: pd.Series) -> None:
    ticks = sorted(set(values))
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()


def _titles(table: pd.DataFrame) -> pd.Series:
    return table["method"] + ", " + table["source"].map(plain)


def _seeds(count: object) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"


def _short(name: object) -> str:
    return plain(textwrap.shorten(str(name), 45, placeholder="…"))
