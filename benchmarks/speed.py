"""Every speed table on the CPU: `python -m benchmarks.speed [DATA]`.

DATA is a folder with `MNIST/raw` and `TU/PROTEINS.zip`. Without it, the rows for those are left out.
"""

import subprocess
import sys

WITH_DATA = ("persistence_cubical", "persistence_graphs")
SCRIPTS = (
    "jobs",
    "steps",
    "gram",
    "bitmaps",
    "vectorisations",
    "distances",
    *WITH_DATA,
    "persistence_alpha",
    "persistence_rips",
    "segmentation_losses",
    "interfaces",
)

if __name__ == "__main__":
    for name in SCRIPTS:
        data = sys.argv[1:] if name in WITH_DATA else []
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *data], check=True)
