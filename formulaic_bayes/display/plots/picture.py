"""The class of our figures. Importing it loads matplotlib."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows once, whether or not it is a cell's result."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        # The cell's result is about to be drawn, and pyplot would draw it again as the cell ends.
        if "inline" in matplotlib.get_backend():
            import matplotlib.pyplot as plt

            plt.close(self)
