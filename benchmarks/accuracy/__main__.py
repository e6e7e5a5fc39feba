"""python -m benchmarks.accuracy DATA [SET ...]

DATA holds MNIST/raw/ with the four gzipped idx files, and TU/NAME.zip.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.accuracy import graphs, mnist, orbits, spheres
from benchmarks.accuracy.protocol import METHODS, Run
from benchmarks.timing import heading

SETS = {
    "orbit5k": orbits.alpha_alone,
    "orbit5k-draws": orbits.other_draws,
    "orbit5k-density": orbits.with_density,
    "orbit100k": orbits.hundred_thousand,
    "mnist": mnist.full,
    "mnist5k": mnist.small,
    "sphere-torus": spheres.gaussian_process,
    **{name: partial(graphs.published_diagrams, name) for name in graphs.NAMES},
    **{f"{name}-more": partial(graphs.more_filtrations, name) for name in graphs.NAMES},
    **{f"{name}-all": partial(graphs.all_filtrations, name) for name in graphs.NAMES},
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help=f"by default all: {', '.join(SETS)}")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(SETS):
        parser.error(f"unknown sets {sorted(unknown)}; choose from {', '.join(SETS)}")
    for name in arguments.sets or SETS:
        heading(name, "Method", "Accuracy, %", "Splits", "Wall time", "Note")
        SETS[name](Run(arguments.data, arguments.methods))


if __name__ == "__main__":
    main()
