"""Squared Euclidean distances, from the differences of the coordinates.

A matrix product would cancel for close points. The differences take twice its instructions, but
only half the matrix is needed, and the vector lanes hold points, so any dimension fills them.
"""

import math
from typing import NamedTuple

import numpy as np

from persunravel._engines.arrays import Values
from persunravel._engines.lanes import lanes_for, padded, zeros
from persunravel._runtime import simd
from persunravel._runtime.jit import inlined, stop_requested, subroutine, unsigned
from persunravel._runtime.stopping import StopFlag

#: This many axes of one panel stay in the first cache while this many rows pass them.
_AXES = 128
_ROWS = 64


class Scaled(NamedTuple):
    """A cloud, multiplied by a power of two so that no square overflows and few underflow.

    Attributes:
        points: (points, dimension) the coordinates, padded to whole vectors of points.
        panels: The same as (panels, dimension, lanes), flat.
        unit: What turns a scaled length into a true one.
    """

    points: Values
    panels: Values
    unit: float


@subroutine
def scale(cloud: Values) -> Scaled:
    """Lay out a cloud for the functions below."""
    count, dimension = cloud.shape
    lanes = lanes_for(cloud)
    flat = cloud.reshape(-1)
    largest = 0.0
    for i in range(len(flat)):
        if abs(flat[i]) > largest:  # Seldom, and no step waits for the one before.
            largest = 2.0 * abs(flat[i])
    target = 50 if cloud.itemsize == 4 else 490
    factor = math.ldexp(1.0, min(target - math.frexp(largest)[1], 1000))
    points = np.empty((padded(cloud, count), dimension), cloud.dtype)
    panels = np.empty(points.size, cloud.dtype)
    for point in range(len(points)):
        for axis in range(dimension):
            points[point, axis] = cloud[min(point, count - 1), axis] * factor
    for first in range(0, count, lanes):
        for axis in range(dimension):
            start = first * dimension + axis * lanes
            for lane in range(lanes):
                panels[unsigned(start + lane)] = points[unsigned(first + lane), axis]
    return Scaled(points, panels, 1 / factor)


@inlined
def write_row(cloud: Scaled, point: int, row: Values) -> None:
    """Write the squared distances from one point to all, into a row of whole vectors."""
    dimension = cloud.points.shape[1]
    for first in range(0, len(row), lanes_for(row)):
        total = zeros(row)
        for axis in range(dimension):
            others = simd.load(cloud.panels, first * dimension + axis * lanes_for(row), total)
            total = total + _squared(others - cloud.points[unsigned(point), axis])
        simd.store(row, first, total)


@subroutine
def lower_triangle(cloud: Scaled, count: int, stop: StopFlag) -> Values:
    """The squared distances below the diagonal, in a matrix whose rows are whole vectors."""
    width, dimension = cloud.points.shape
    lanes = lanes_for(cloud.points)
    matrix = np.empty((width, width), cloud.points.dtype)
    for top in range(0, count, _ROWS):
        bottom = min(top + _ROWS, count)
        for first in range(0, bottom, lanes):
            if stop_requested(stop):
                return matrix
            for axis in range(0, dimension, _AXES):
                for point in range(max(top, first), bottom, 4):
                    _add_four_rows(cloud, matrix, point, first, axis)
    return matrix[:count]


@inlined
def _add_four_rows(cloud: Scaled, matrix: Values, point: int, first: int, first_axis: int) -> None:
    """Add `_AXES` axes to the squared distances between four points and the panel from `first` on."""
    dimension = cloud.points.shape[1]
    a = b = c = d = zeros(matrix)
    for axis in range(first_axis, min(first_axis + _AXES, dimension)):
        others = simd.load(cloud.panels, first * dimension + axis * lanes_for(matrix), a)
        a = a + _squared(others - cloud.points[unsigned(point), unsigned(axis)])
        b = b + _squared(others - cloud.points[unsigned(point + 1), unsigned(axis)])
        c = c + _squared(others - cloud.points[unsigned(point + 2), unsigned(axis)])
        d = d + _squared(others - cloud.points[unsigned(point + 3), unsigned(axis)])
    start = point * matrix.shape[1] + first
    for total in (a, b, c, d):
        earlier = simd.load(matrix, start, total) if first_axis else zeros(matrix)
        simd.store(matrix, start, earlier + total)
        start += matrix.shape[1]


@inlined
def _squared(differences: simd.Vector) -> simd.Vector:
    return differences * differences


@inlined
def mirror(matrix: Values) -> None:
    """Copy the lower triangle to the upper, in strips that keep both in the cache."""
    count = len(matrix)
    for top in range(0, count, 8):
        for column in range(min(top + 8, count)):
            for row in range(max(top, column + 1), min(top + 8, count)):
                matrix[column, unsigned(row)] = matrix[unsigned(row), column]


@inlined
def unscale(squares: Values, count: int, unit: float, squared: float) -> None:
    """Turn the first `count` into true lengths or, if `squared` is not 0, that many squared ones."""
    if squared:
        for i in range(count):
            squares[i] = squares[i] * unit * unit * squared
    else:
        for i in range(count):
            squares[i] = np.sqrt(squares[i]) * unit
