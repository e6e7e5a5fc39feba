"""Test accuracies on public benchmarks, beside gudhi's representations of the same diagrams."""
