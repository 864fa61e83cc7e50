"""The colours of groups, in figures and on the page."""

# Okabe and Ito's colours, which colour-blind readers can tell apart, then darker ones.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#555555",
    "#882255",
    "#999933",
    "#332288",
    "#8C510A",
)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]
