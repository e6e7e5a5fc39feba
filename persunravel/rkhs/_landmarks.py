"""Choosing a few landmarks from a Gram matrix, and least squares on the kernel's values at them."""

from collections.abc import Iterable

import torch
from sklearn.cluster import KMeans
from torch import Tensor

from persunravel._runtime.devices import in_float64, to_device
from persunravel._solvers.axes import Spread

#: k-means runs on this many coordinates.
_KMEANS_RANK = 256


def _shares(gram: Tensor, weights: Tensor | None) -> Tensor:
    weights = gram.new_ones(len(gram)) if weights is None else weights.to(gram)
    return weights / weights.sum()


def _check_count(count: int, gram: Tensor) -> None:
    if not 1 <= count <= len(gram):
        raise ValueError(f"count must be from 1 to the {len(gram)} points, but got {count}.")


def discrepancy(gram: Tensor, cross: Tensor, own: Tensor, weights: Tensor | None = None) -> float:
    """The biased squared MMD between X and Y, from K(X, X), K(X, Y), K(Y, Y) and weights for X.

    >>> gram = torch.eye(2)
    >>> discrepancy(gram, gram[:, :1], gram[:1, :1])
    0.5
    """
    shares = _shares(gram, weights)
    terms = (shares @ gram @ shares, -2 * (shares @ cross).mean(), own.mean())
    return sum(float(term) for term in terms)


def select_by_discrepancy(gram: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """Choose distinct points one by one, each lowering the `discrepancy` to all points the most.

    It costs O(n² + n · count).

    >>> x = torch.tensor([[-1.0], [0.1], [1.0]])
    >>> select_by_discrepancy(x @ x.T, 2)
    tensor([1, 0])
    """
    _check_count(count, gram)
    attraction = gram @ _shares(gram, weights)  # To all points.
    repulsion = gram.diagonal() / 2  # From a point itself and from those that are chosen.
    chosen = []
    for size in range(1, count + 1):
        best = int((repulsion - size * attraction).argmin())
        chosen.append(best)
        repulsion += gram[best]
        repulsion[best] = torch.inf
    return torch.tensor(chosen)


def select_by_residual(
    gram: Tensor, targets: Tensor, count: int, weights: Tensor | None = None
) -> Tensor:
    """Choose distinct columns one by one, each lowering the least-squares residual the most.

    `targets` is (n, outputs), and the fit has an intercept. This is orthogonal least squares, with
    each column's remainder kept up to date, and costs O(n² · (count + outputs)).

    >>> select_by_residual(torch.eye(3), torch.tensor([[0.0], [0.0], [1.0]]), 1)
    tensor([2])
    """
    _check_count(count, gram)
    root = in_float64(_shares(gram, weights)).sqrt()
    columns = gram.to(root.device) * root[:, None]
    remainders = torch.linalg.vector_norm(columns, dim=0).square()
    least = remainders * 1e-12  # Below it, a remainder is rounding.
    targets = targets.to(root.device) * root[:, None]
    overlaps = columns.T @ targets
    basis = columns.new_zeros(count + 1, len(gram))
    chosen: list[int] = []
    basis[0] = root
    for size in range(1, count + 1):
        along = basis[size - 1] @ columns
        remainders -= along.square()
        overlaps -= along[:, None] * (basis[size - 1] @ targets)
        gains = torch.where(remainders > least, overlaps.square().sum(1) / remainders, 0)
        gains[chosen] = -1
        best = int(gains.argmax())
        chosen.append(best)
        if gains[best] > 0:
            new = columns[:, best]
            for _ in range(2):  # The second pass removes the rounding of the first.
                new = new - (basis[:size] @ new) @ basis[:size]
            basis[size] = new / torch.linalg.vector_norm(new)
    return torch.tensor(chosen)


def kmeans_coefficients(
    gram: Tensor, count: int, weights: Tensor | None = None, *, seed: int = 0
) -> Tensor:
    """(n, centres) coefficients: centre j of k-means in feature space is Σ_i coefficients[i, j] x_i.

    There are `count` centres, or fewer if the points have fewer distinct values. scikit-learn
    clusters the leading kernel principal components, which cost O(n²).

    >>> x = torch.tensor([[0.0], [1.0], [9.0]])
    >>> (kmeans_coefficients(x @ x.T, 2).T @ x).flatten().sort().values
    tensor([0.5000, 9.0000])
    """
    _check_count(count, gram)
    spread = Spread.of(gram - gram.mean(1, keepdim=True), _KMEANS_RANK)
    coordinates = spread.coordinates * torch.linalg.vector_norm(spread.axes, dim=1).sqrt()
    shares = _shares(gram, weights)
    clusters = KMeans(count, n_init=1, random_state=seed).fit_predict(
        coordinates.numpy(force=True), sample_weight=shares.numpy(force=True)
    )
    members = torch.from_numpy(clusters).to(gram.device)[:, None]
    coefficients: Tensor = (members == members.unique()) * shares[:, None]
    return coefficients / coefficients.sum(0)


def least_squares(
    blocks: Iterable[tuple[Tensor, Tensor, Tensor]], penalty: Tensor
) -> tuple[Tensor, Tensor]:
    """The a and b that minimise Σ_i w_i ‖k_i a + b − y_i‖² + tr(aᵀ · penalty · a), in float64.

    Each block holds some rows of k (n, m), y (n, outputs) and w (n,). Only the normal equations are
    kept, so the memory is O(m²) and the time O(n m² + m³).

    >>> k = torch.tensor([[0.0], [1.0], [2.0]])
    >>> a, b = least_squares([(k, 2 * k + 1, torch.ones(3))], torch.zeros(1, 1))
    >>> round(a.item(), 6), round(b.item(), 6)
    (2.0, 1.0)
    """
    size = len(penalty)
    normal = torch.nn.functional.pad(in_float64(penalty), (0, 1, 0, 1))
    right = normal.new_zeros(())
    shift = None  # The first block's mean. Columns near 0 keep the equations well conditioned.
    for block in blocks:
        values, targets, weights = (part.to(normal.device) for part in block)
        shift = values.double().mean(0) if shift is None else shift
        design = torch.nn.functional.pad(values - shift, (0, 1), value=1)
        weighted = (design * weights[:, None]).T
        for start in range(0, size + 1, 512):  # The lower triangle alone is half the work.
            rows = slice(start, start + 512)
            normal[rows, : rows.stop] += weighted[rows] @ design[:, : rows.stop]
        right = right + weighted @ targets.double()
    if shift is None:
        raise ValueError("Least squares needs at least one block of samples, but got none.")
    normal = normal.tril_() + normal.tril(-1).T
    diagonal = normal.diagonal()[:size]
    diagonal += 1e-12 * diagonal.abs().mean() + 1e-100  # Landmarks may depend on one another.
    solution = torch.linalg.solve(normal, right)
    intercepts = solution[size] - shift @ solution[:size]
    return to_device(solution[:size], penalty.device), to_device(intercepts, penalty.device)
