"""Every speed table on the CPU: `python -m benchmarks.speed DATA`.

DATA is a folder with `MNIST/raw`, `TU/PROTEINS.zip` and `ISBI/membranes.npz`.
"""

import os
import subprocess
import sys

ON_ALL_THREADS = ("jobs", "gram", "bitmaps", "interfaces")
WITH_DATA = ("steps", "persistence_cubical", "persistence_graphs")
ON_ONE_THREAD = (
    *WITH_DATA,
    "persistence_alpha",
    "persistence_rips",
    "vectorisations",
    "distances",
    "segmentation_losses",
)

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name in ON_ALL_THREADS + ON_ONE_THREAD:
        data = sys.argv[1:] if name in WITH_DATA else []
        threads = {"OMP_NUM_THREADS": "1"} if name in ON_ONE_THREAD else {}
        command = [sys.executable, "-m", f"benchmarks.{name}", *data]
        subprocess.run(command, check=True, env=os.environ | threads)
