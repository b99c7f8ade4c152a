"""The geometry of a line chart, which parts.html draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

COLOURS, MOST_X_TICKS = ("#2563c9", "#e08a00", "#5d6878"), 13


def line_chart(lines: Mapping[str, pd.Series]) -> dict[str, Any]:
    """Each is indexed by whole numbers. Points and ticks are fractions of the axes."""
    together = pd.concat(lines.values())
    first, last, values = together.index.min(), together.index.max(), together.to_numpy()
    span = np.ptp(values) or abs(values[0]) or 1
    steps = 10 ** np.floor(np.log10(span / 4)) * np.array([1, 2, 5, 10])
    step = steps[span / steps <= 5][0]
    low = np.floor(values.min() / step) * step
    ticks = low + step * np.arange(max(1, np.ceil((values.max() - low) / step)) + 1)
    width, height = max(1, last - first), np.ptp(ticks)
    labelled = range(first, last + 1, -(-(last - first + 1) // MOST_X_TICKS))
    return {
        "lines": [
            (name, colour, [((x - first) / width, (y - low) / height, y) for x, y in line.items()])
            for (name, line), colour in zip(lines.items(), COLOURS, strict=False)
        ],
        "x_ticks": [((x - first) / width, x) for x in labelled],
        "y_ticks": [((tick - low) / height, f"{tick:.6g}") for tick in ticks],
    }
