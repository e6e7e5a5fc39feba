"""Test scores of the manual's recipes and of the default models, on public sets."""
