"""The passes over all pixels, which find the few that matter. They have no branches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from persunravel._engines.arrays import Indices, Values, scratch
from persunravel._engines.cubical.grid import Grid, fill_frame, lowest_bit
from persunravel._engines.cubical.stars import Bits, Star
from persunravel._runtime.jit import inlined, signed, subroutine, unsigned

Roles = NDArray[np.uint8]

#: The bits of a pixel's role. A saddle has a critical edge or facet.
MINIMUM, MAXIMUM, SADDLE = 0, 1, 2

#: A volume's patterns are built up this many voxels at a time, which stay in the first cache.
_BLOCK = 1024

#: The cells of an image's star that reach in each direction.
_NORTH, _WEST, _SOUTH, _EAST = 0b00110001, 0b01010010, 0b11000100, 0b10101000

#: This bit of a pattern marks the frame, which on a sheet also lies between the images.
_FRAME_BIT = 8


class Survey(NamedTuple):
    """What holds at each site. Of equal values the earlier is lower.

    In the frame it is all 0, and so it is after the last site, up to a multiple of 64. Only
    the patterns between the images of a sheet are not, and nothing reads those.

    Attributes:
        patterns: The lower star.
        down: The site of a lower neighbour, or a minimum's own.
        up: The site of a higher neighbour, or a maximum's own.
        roles: The role.
    """

    patterns: Bits
    down: Indices
    up: Indices
    roles: Roles


@subroutine
def survey_of(grid: Grid, star: Star, values: Values) -> Survey:
    # One block costs one call to malloc, and holds more whole huge pages than four would.
    size = grid.size + -grid.size % 64
    block = scratch(3 * size + size // 4, np.int32)
    survey = Survey(
        block[:size].view(np.uint32),
        block[size : 2 * size],
        block[2 * size : 3 * size],
        block[3 * size :].view(np.uint8),
    )
    if star.ndim == 2:
        _image_patterns(grid, values, survey.patterns)
        _read_image_patterns(grid, survey)
    else:
        _volume_patterns(grid, star, values, survey.patterns)
        _read_volume_patterns(grid, star, survey)
    fill_frame(grid, survey.patterns, signed(0))
    fill_frame(grid, survey.down, signed(0))
    fill_frame(grid, survey.up, signed(0))
    fill_frame(grid, survey.roles, signed(0))
    return survey


@inlined
def critical_in(star: Star, pattern: int) -> int:
    """The critical edges and facets of a lower star, as bits."""
    cells = signed(pattern & star.critical[star.kinds[unsigned(pattern >> star.first_facet)]])
    return cells & (cells - 1)


@subroutine
def sites_with(roles: Roles, role: int) -> Indices:
    """Site 0, which stands for the frame, and then the sites that have a role, ascending."""
    sites = scratch(len(roles), np.int32)
    sites[0] = 0
    count = 1
    words = roles.view(np.int64)
    for first in range(0, len(words), 8):
        found = unsigned(0)
        for i in range(8):
            # The product gathers one bit of each of eight bytes in the highest byte.
            spread = unsigned(words[unsigned(first + i)] >> role & 0x0101010101010101)
            gathered = spread * unsigned(0x0102040810204080) >> unsigned(56)
            found |= gathered << unsigned(8 * i)
        while found:
            sites[unsigned(count)] = 8 * first + lowest_bit(signed(found))
            count += 1
            found &= found - unsigned(1)
    return sites[:count]


@inlined
def _volume_patterns(grid: Grid, star: Star, values: Values, patterns: Bits) -> None:
    """A cell is in the lower star if its far corner is lower and its faces are."""
    end = grid.size - grid.margin
    for start in range(grid.margin, end, _BLOCK):
        length = min(_BLOCK, end - start)
        for i in range(length):
            patterns[unsigned(start + i)] = 0
        for cell in range(len(star.faces)):
            step = grid.steps[cell]
            faces = star.faces[cell]
            bit = np.uint32(1 << cell)
            for i in range(length):
                site = unsigned(start + i)
                corner = values[unsigned(start + step + i)]
                lower = corner <= values[site] if step < 0 else corner < values[site]
                has_faces = np.uint32(patterns[site] & faces) == faces
                patterns[site] |= bit if lower & has_faces else np.uint32(0)


@inlined
def _read_volume_patterns(grid: Grid, star: Star, survey: Survey) -> None:
    patterns, down, up, roles = survey
    beyond = 1 << len(star.faces)
    for site in range(grid.margin, grid.size - grid.margin):
        pattern = signed(patterns[unsigned(site)])
        down[unsigned(site)] = site + grid.steps[unsigned(lowest_bit(pattern | beyond))]
        # The first cell that is missing has all its faces, so its far corner must be higher.
        up[unsigned(site)] = site + grid.steps[unsigned(lowest_bit(~pattern))]
        saddle = critical_in(star, pattern) != 0
        roles[unsigned(site)] = _role(pattern == 0, pattern == beyond - 1, saddle)


@inlined
def _image_patterns(grid: Grid, values: Values, patterns: Bits) -> None:
    """An image's star is small enough to write out, which spares seven passes."""
    above = values[grid.margin - grid.row_step - 1 :]
    level = values[grid.margin - 1 :]
    below = values[grid.margin + grid.row_step - 1 :]
    inner = patterns[grid.margin : grid.size - grid.margin]
    for i in range(len(inner)):
        value = level[i + 1]
        north = above[i + 1] <= value
        west = level[i] <= value
        south = below[i + 1] < value
        east = level[i + 2] < value
        pattern = north | west << 1 | south << 2 | east << 3
        pattern |= (north & west & (above[i] <= value)) << 4
        pattern |= (north & east & (above[i + 2] <= value)) << 5
        pattern |= (south & west & (below[i] < value)) << 6
        pattern |= (south & east & (below[i + 2] < value)) << 7
        inner[i] = pattern | (abs(value) == np.inf) << _FRAME_BIT


@inlined
def _read_image_patterns(grid: Grid, survey: Survey) -> None:
    """With no table, these loops vectorise."""
    inner = survey.patterns[grid.margin : grid.size - grid.margin]
    down = survey.down[grid.margin :]
    up = survey.up[grid.margin :]
    roles = survey.roles[grid.margin :]
    for i in range(len(inner)):
        pattern = signed(inner[i])
        inside = (pattern >> _FRAME_BIT) - 1
        site = grid.margin + i
        # The first cell that a lower star has is an edge, and the first that it lacks may be any.
        down[i] = inside & (site + _image_step(grid, pattern & -pattern & 15))
        up[i] = inside & (site + _image_step(grid, ~pattern & (pattern + 1)))
    for i in range(len(inner)):
        pattern = signed(inner[i])
        inside = (pattern >> _FRAME_BIT) - 1
        # Going round the pixel, each arc of lower neighbours ends in an edge with no next square.
        followed = pattern >> 4 & 1 | pattern >> 5 & 6 | pattern >> 2 & 8
        arc_ends = pattern & 15 ^ followed
        saddle = np.int32(arc_ends & (arc_ends - 1)) != 0
        roles[i] = inside & _role(pattern == 0, pattern == 255, saddle)


@inlined
def _image_step(grid: Grid, bit: int) -> int:
    """The step to the far corner of the cell with this bit, or 0 if there is no such cell."""
    rows = signed(np.int32(bit & _SOUTH) != 0) - signed(np.int32(bit & _NORTH) != 0)
    columns = signed(np.int32(bit & _EAST) != 0) - signed(np.int32(bit & _WEST) != 0)
    return rows * grid.row_step + columns


@inlined
def _role(minimum: bool, maximum: bool, saddle: bool) -> int:
    return minimum << MINIMUM | maximum << MAXIMUM | saddle << SADDLE
