"""The container for batches of persistence diagrams, its checks, adapters and files."""

from persunravel.diagrams._container import Diagrams

__all__ = ["Diagrams"]
