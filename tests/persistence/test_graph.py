import math

import gudhi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from persunravel.persistence import GraphPersistence
from tests.persistence.reference import assert_same, intervals, summary

INF = math.inf
CYCLE = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


@st.composite
def batches(draw):
    """Graphs with loops, repeated edges and isolated vertices, their edges shuffled together."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    sizes = draw(st.lists(st.integers(0, 7), min_size=1, max_size=4))
    batch = np.arange(len(sizes)).repeat(sizes)
    pairs = np.argwhere(batch[:, None] == batch)
    edges = random.permutation(pairs[random.random(len(pairs)) < 0.3]).T
    values = random.random((len(batch) + edges.shape[1], 2))
    values = (3 * values).round() if draw(st.booleans()) else values
    return edges, values[: len(batch)], values[len(batch) :], batch, len(sizes)


def plain_tree(edges, on_vertices, on_edges, members):
    tree = gudhi.SimplexTree()
    for vertex in np.flatnonzero(members):
        tree.insert([vertex], on_vertices[vertex])
    for (u, v), value in zip(edges.T, on_edges, strict=True):
        if members[u] and u != v:
            tree.insert([u, v], max(value, on_vertices[u], on_vertices[v]))
    return tree


@pytest.mark.parametrize("given_on", ["vertices", "edges", "both"])
@given(batches())
def test_ordinary_equals_gudhi(given_on, graphs):
    edges, on_vertices, on_edges, batch, count = graphs
    on_vertices, on_edges = on_vertices * (given_on != "edges"), on_edges * (given_on != "vertices")
    diagrams = GraphPersistence()(
        edges,
        None if given_on == "edges" else on_vertices,
        edge_values=None if given_on == "vertices" else on_edges,
        batch=batch,
        num_graphs=count,
    )
    assert diagrams.sizes.shape == (count, 2, 2)
    for i, sample in enumerate(diagrams.to_arrays()):
        for c, ours in enumerate(sample):
            tree = plain_tree(edges, on_vertices[:, c], on_edges[:, c], batch == i)
            assert_same(ours, intervals(tree, 2))


@given(batches())
def test_extended_equals_gudhi(graphs):
    edges, values, on_edges, batch, count = graphs
    layer = GraphPersistence(extended=True)
    for i, sample in enumerate(layer(edges, values, batch=batch, num_graphs=count).to_arrays()):
        for c in range(2):
            tree = plain_tree(edges, values[:, c], 0 * on_edges[:, c], batch == i)
            kinds = [[]] * 4
            if not tree.is_empty():
                tree.extend_filtration()
                kinds = tree.extended_persistence()
            for ours, bars in zip(sample[4 * c : 4 * c + 4], kinds, strict=True):
                assert_same(ours, [[sorted(b) for d, b in bars if d == q] for q in (0, 1)], 1e-9)


@given(batches(), st.booleans())
def test_vertex_generators_count_within_their_graph(graphs, extended):
    edges, values, _, batch, count = graphs
    layer = GraphPersistence(extended=extended, superlevel=True, generators=True)
    diagrams = layer(edges, values[:, 0], batch=batch, num_graphs=count)
    for i, sample in enumerate(diagrams):
        table = np.append(-values[batch == i, 0], INF)
        np.testing.assert_array_equal(table[sample.generators[..., 0].numpy()], sample.bars)


def test_edge_generators():
    edges, batch = torch.tensor([[3, 0, 2], [4, 1, 3]]), torch.tensor([0, 0, 1, 1, 1])
    diagrams = GraphPersistence(generators=True)(edges, edge_values=[5, 1, 2], batch=batch)
    deaths = dict(
        zip(diagrams.bars[:, 1].tolist(), diagrams.generators[:, 1].tolist(), strict=True)
    )
    assert deaths == {1: [0, 1], 2: [0, 1], 5: [1, 2], INF: [-1, -1]}


@pytest.mark.parametrize("extended", [False, True])
def test_gradcheck(extended):
    edges = torch.tensor([[0, 1, 2, 3, 0, 4, 5, 6], [1, 2, 3, 0, 2, 5, 6, 4]])
    layer, batch = GraphPersistence(extended=extended), torch.tensor([0, 0, 0, 0, 1, 1, 1])

    def through(x):
        return summary(layer(edges, x[:7], edge_values=None if extended else x[7:], batch=batch))

    x = torch.rand(15, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(through, x, fast_mode=True)


def test_many_graphs_are_shared_out():
    count = 400
    edges = (CYCLE[:, None] + 4 * torch.arange(count)[:, None]).flatten(1)
    values, batch = torch.rand(2, 4 * count, requires_grad=True), torch.arange(4 * count) // 4
    layer = GraphPersistence(generators=True)
    last = layer(edges, values[0], edge_values=values[1], batch=batch)[-1]
    alone = layer(CYCLE, values[0, -4:], edge_values=values[1, -4:])
    assert torch.equal(last.bars, alone.bars)
    assert torch.equal(last.generators, alone.generators)
    assert torch.equal(*(torch.autograd.grad(summary(x).sum(), values)[0] for x in (last, alone)))


def test_a_cycle_is_kept():
    diagrams = GraphPersistence()(CYCLE, [0, 3, 1, 4])
    assert_same(diagrams.to_arrays()[0], [[(0, INF), (1, 3)], [(4, INF)]])


def test_extended_types_are_channels():
    layer = GraphPersistence(extended=True)
    expected = [[[(1, 3)], []], [[], [(1, 3)]], [[(0, 4)], []], [[], [(0, 4)]]]
    for ours, theirs in zip(layer(CYCLE, [0, 3, 1, 4]).to_arrays()[0], expected, strict=True):
        assert_same(ours, theirs)
    assert layer(CYCLE, [2, 2, 2, 2]).sizes.tolist() == [[[0, 0]] * 4]


def test_an_edge_of_weight_zero_is_an_edge():
    diagrams = GraphPersistence()([[0, 1], [1, 2]], edge_values=[0, 2])
    assert_same(diagrams.to_arrays()[0], [[(0, 2), (0, INF)], []])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vertex_values": [0, 1, 2, 3, math.nan], "batch": [0, 0, 0, 0, 1]}, "Sample 1.*row 4"),
        ({"edge_values": [0, math.nan, 0, 0]}, "Sample 0.*row 1 of edge_values"),
        ({}, "neither"),
        ({"vertex_values": [0, 1, 2]}, "from 0 to 2"),
        ({"edge_values": [1, 2]}, r"shape \(4,\)"),
        ({"edge_values": [1, 2, -1, 0]}, "pass vertex_values too"),
        ({"vertex_values": np.ones((4, 2)), "edge_values": np.ones(4)}, "same channels"),
        ({"vertex_values": np.ones(4), "batch": [0, 0, 1, 1]}, "Edge 1 joins sample 0 to sample 1"),
        ({"vertex_values": np.ones(4), "batch": [1, 0, 0, 0]}, "ascending"),
        ({"vertex_values": np.ones(4), "edge_index": CYCLE.T}, "Transpose"),
    ],
)
def test_refuses_bad_graphs(arguments, message):
    with pytest.raises(ValueError, match=message):
        GraphPersistence()(**{"edge_index": CYCLE, **arguments})


def test_refuses_what_it_cannot_honour():
    with pytest.raises(ValueError, match="Drop edge_values"):
        GraphPersistence(extended=True)(CYCLE, edge_values=torch.ones(4))
    with pytest.raises(TypeError, match="integers"):
        GraphPersistence()(CYCLE.float(), torch.ones(4))
    with pytest.raises(MemoryError, match="without gaps"):
        GraphPersistence()([[0], [10**12]], edge_values=[1])
