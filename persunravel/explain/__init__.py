"""From a decision back to the bars, and to the points, pixels or vertices that made them."""

from persunravel.explain._shares import Shares, bar_shares

__all__ = ["Shares", "bar_shares"]
