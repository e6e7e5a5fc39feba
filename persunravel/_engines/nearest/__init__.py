"""The mean squared distance from each node of a grid to its k nearest points, for several k.

`search` divides the grid into 16 boxes, and each of those again, down to single nodes. At each step
the parts have a vector lane each, and `selection` finds the k-th nearest point of all at once.
"""
