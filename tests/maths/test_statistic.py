import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.labels import Labels, locate, number_cells
from regpipe.maths.columns.layout import Block, Layout
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations import assemble
from regpipe.maths.statistic import Grouping, Statistic, accumulate, gram_groupings, merge, summarise
from regpipe.maths.statistic.compiled import add_by_loop
from regpipe.maths.statistic.kernels import add_by_bincount, cross_products

# x + g + h + z:g, with x, y and z as the numeric columns
LAYOUT = Layout(
    True, (Block(0), Block(None, ("g",), (False,)), Block(None, ("h",), (True,)), Block(2, ("g",), (True,)))
)


def labels(values):
    return Labels(*np.unique(values, return_inverse=True))


@settings(max_examples=50)
@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 50), max_size=6), weighted=st.booleans())
def test_merging_in_any_order_equals_dense_algebra(seed, cuts, weighted):
    random = np.random.default_rng(seed)
    numbers, g, h = random.normal(5, size=(3, 50)), random.choice([3, 8, 20], 50), random.choice(["u", "v"], 50)
    weights = random.uniform(0.1, 2, 50) if weighted else None
    parts = [Statistic()]
    for own in np.split(np.arange(50), sorted(cuts)):
        rows = Rows(
            len(own), numbers[:, own], {"g": labels(g[own]), "h": labels(h[own])}, weights[own] if weighted else None
        )
        parts.append(summarise(LAYOUT, gram_groupings(LAYOUT), rows))
    while len(parts) > 1:
        parts.append(merge([parts.pop(random.integers(len(parts))) for _ in range(2)]))
    x, y, z = numbers
    gs, hs = g == np.unique(g)[:, None], h == np.unique(h)[:, None]
    dense = np.vstack([np.ones(50), x, gs[1:], hs, gs * z, y])
    frame = Frame(LAYOUT, {"g": np.unique(g), "h": np.unique(h)}, {"g": 0, "h": 0})
    expected = dense * (weights if weighted else 1) @ dense.T
    assert assemble.gram(frame, parts[0], np.zeros((1, frame.size)))[0] == pytest.approx(expected, rel=1e-12, abs=1e-11)
    assert parts[0].n == 50


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (513, 3), (70_000, 10), (700, 25), (9000, 140)])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_products_equal_dense_algebra(rows, columns, weighted):
    random = np.random.default_rng(0)
    values, weights = random.normal(100, size=(columns, rows)), random.uniform(size=rows) if weighted else None
    origin, sums = cross_products(list(values), weights)
    dense = np.vstack([np.ones(rows), values - origin[:, None]])
    np.testing.assert_allclose(sums, dense * (weights if weighted else 1) @ dense.T, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize(("width", "leads"), [(0, 0), (3, 0), (3, 3), (20, 2)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("centred", [False, True])
def test_the_compiled_loop_gives_the_bits_of_numpy(width, leads, weighted, centred):
    random = np.random.default_rng(0)
    cell, matrix, weights = (
        random.integers(9, size=500, dtype=np.int32),
        random.normal(size=(width, 500)),
        random.normal(size=500 * weighted),
    )
    results = []
    for add in (add_by_bincount, add_by_loop):
        results.append((np.zeros(9, np.int64), np.zeros((9, width)), np.zeros((9, leads + 1, width + 1))))
        add(cell, list(matrix), weights, centred, *results[-1])
    for first, second in zip(*results):
        np.testing.assert_array_equal(first, second)
    assert results[0][2][:, 0, -1].all()


def test_few_wide_groups_equal_dense_algebra():
    random = np.random.default_rng(0)
    values, group = random.normal(size=(25, 3000)), random.integers(3, size=3000)
    cells = accumulate(Grouping(("g",), tuple(range(25)), 25), Rows(3000, values, {"g": labels(group)}))
    dense = np.vstack([np.ones(3000), values])
    np.testing.assert_allclose(cells.about(np.zeros(25)), [dense * (group == g) @ dense.T for g in range(3)], atol=1e-9)


def test_keys_whose_grid_overflows_an_integer_stay_distinct():
    codes = np.random.default_rng(0).integers(100_000, size=(5, 300))
    keys = tuple(Labels(np.arange(100_000), own) for own in codes)
    cell, distinct, count = number_cells(keys, 300, spare=0)
    assert count == 300
    np.testing.assert_array_equal(np.array([key.codes for key in distinct])[:, cell], codes)
    np.testing.assert_array_equal(locate(keys, distinct), cell)
