"""python -m benchmarks.accuracy DATA [SET ...]

DATA holds MNIST/raw/ with the four gzipped idx files, TU/NAME.zip and QM7/qm7.npz.
"""

import argparse
from pathlib import Path

from benchmarks.accuracy import defaults, sets
from benchmarks.accuracy.protocol import read_recipes
from benchmarks.timing import heading

#: The two sets that report the process's peak memory come first, the smaller before the larger.
SETS = {
    "mnist": sets.mnist,
    "orbit100k": sets.orbit100k,
    "orbit5k": sets.orbit5k,
    "orbit5k-density": sets.orbit5k_density,
    "graphs": sets.graphs,
    "qm7": sets.qm7,
}
NAMES = [*SETS, "defaults"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(NAMES):
        parser.error(f"unknown sets {sorted(unknown)}; choose from {', '.join(NAMES)}")
    recipes = read_recipes()
    for name in arguments.sets or NAMES:
        if name == "defaults":
            defaults.table(arguments.data)
        else:
            heading(name, "Method", "Score", "Wall time", "Note")
            SETS[name](recipes, arguments.data)


if __name__ == "__main__":
    main()
