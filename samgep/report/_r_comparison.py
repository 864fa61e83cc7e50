"""How far each of our estimates is from R's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from samgep.report._figures import TRUTH, colour, panel, plain

LIMITS = (1e-8, 1e4)


def plot_r_comparison(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """A line of points for each regression; left of 1 is agreement.

    Args:
        table: From `samgep.r.compare`.
        ax: The axes to draw on; by default, new ones.

    Returns:
        The figure.
    """
    line, blocks = pd.factorize((table["member"] + " " + table["block"]).str.strip())
    figure, ax = panel(ax, (7.0, 1.5 + 0.22 * len(blocks)))
    share = (table["difference"].abs() / table["tolerance"]).where(table["difference"] != 0, 0)
    share = share.fillna(np.inf).clip(*LIMITS).to_numpy()
    agrees = table["agrees"].to_numpy(bool)
    ax.scatter(share[agrees], line[agrees], s=18, color=colour(0), alpha=0.6, linewidths=0)
    ax.scatter(share[~agrees], line[~agrees], s=30, color=colour(1), marker="x")
    ax.axvline(1, color=TRUTH, linewidth=1, linestyle="--")
    ax.set_yticks(range(len(blocks)), [plain(block) for block in blocks])
    ax.set(
        xscale="log",
        xlim=(LIMITS[0] / 2, LIMITS[1] * 2),
        ylim=(len(blocks) - 0.4, -0.6),
        xlabel="Difference from R, as a multiple of the tolerance",
        title=f"{agrees.sum()} of {len(table)} values agree with R",
    )
    ax.grid(axis="y", alpha=0.2)
    return figure
