import numpy as np

from examples import landmarks_mnist


def write_idx(path, values):
    header = np.array([0x800 + values.ndim, *values.shape], ">u4")
    path.write_bytes(header.tobytes() + values.astype(np.uint8).tobytes())


def test_every_selection_tells_rings_from_strokes(tmp_path):
    """torchvision finds these files in MNIST's place, and downloads nothing."""
    raw, labels = tmp_path / "MNIST" / "raw", np.arange(30) % 2
    raw.mkdir(parents=True)
    for seed, part in enumerate(("train", "t10k")):
        rows, columns = np.mgrid[:28, :28][:, None] - np.random.default_rng(seed).uniform(
            13, 15, (2, 30, 1, 1)
        )
        ring, stroke = (
            abs(np.hypot(rows, columns) - 8) < 1.5,
            (abs(columns) < 1.5) & (abs(rows) < 9),
        )
        write_idx(
            raw / f"{part}-images-idx3-ubyte", 255 * np.where(labels[:, None, None], stroke, ring)
        )
        write_idx(raw / f"{part}-labels-idx1-ubyte", labels)
    scores = landmarks_mnist.main(
        tmp_path, samples=30, landmarks=12, figure=tmp_path / "figure.png"
    )
    assert len(scores) == 4
    assert min(scores.values()) >= 0.9
    assert (tmp_path / "figure.png").stat().st_size > 0
