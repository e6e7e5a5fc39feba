"""The container for batches of persistence diagrams, its checks, adapters and files."""

from persunravel.diagrams._container import Diagrams
from persunravel.diagrams._reading import read_diagrams

__all__ = ["Diagrams", "read_diagrams"]
