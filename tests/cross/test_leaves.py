"""Every leaf of every target against NumPy, within the bounds that csrc/leaves.h states."""

import re
import subprocess

import numpy as np
import pytest
from toolchains import CSRC, build_driver

# The members of wm_leaves, in the order in which driver.c numbers them.
_TABLE = re.search(r"typedef struct {([^}]*)} wm_leaves;", (CSRC / "leaves.h").read_text())[1]
MEMBERS = ["lanes", "width", "map", *re.findall(r"\(\*(\w+)\)", _TABLE)]
EXACT = np.longdouble


class Leaves:
    """One table of leaves, in the driver's process. Arrays are changed in place, as in C."""

    def __init__(self, driver, dtype):
        self.driver, self.dtype = driver, dtype
        self.unit = np.finfo(dtype).eps / 2
        self.lanes, self.width = int(self("lanes")), int(self("width"))
        self.random = np.random.default_rng(0)

    def __call__(self, member, *arguments):
        arrays = [None if value is None else np.asarray(value) for value in arguments]
        header = [self.dtype == np.float64, MEMBERS.index(member), len(arrays)]
        self.driver.stdin.write(np.array(header, np.int64).tobytes())
        for array in arrays:
            self.driver.stdin.write(np.int64(-1 if array is None else array.nbytes).tobytes())
            self.driver.stdin.write(b"" if array is None else array.tobytes())
        self.driver.stdin.flush()
        (result,) = np.frombuffer(self.driver.stdout.read(8))
        for array in (array for array in arrays if array is not None):
            returned = np.frombuffer(self.driver.stdout.read(array.nbytes), array.dtype)
            array[...] = returned.reshape(array.shape)
        return result

    def map(self, name, tile, row_offsets=None, column_offsets=None, degree=1):
        text = np.frombuffer(bytearray(name.encode() + b"\0"), np.uint8)
        self("map", text, tile, *tile.shape, row_offsets, column_offsets, degree)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def assert_sum(self, found, start, left, right):
        """found = start + left @ right, to within a rounding for each term."""
        left, right = left.astype(EXACT), right.astype(EXACT)
        bound = (left.shape[-1] + 2) * self.unit * (np.abs(start) + np.abs(left) @ np.abs(right))
        assert np.all(np.abs(found - (start + left @ right)) <= bound)


@pytest.fixture(scope="module", params=["scalar", "avx2", "avx512", "neon"])
def driver(request, tmp_path_factory):
    command = build_driver(request.param, tmp_path_factory.mktemp(request.param))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


@pytest.fixture(params=[np.float32, np.float64])
def leaves(request, driver):
    return Leaves(driver, request.param)


def test_every_leaf_has_a_test():
    maps = re.findall(r'{"(\w+)", NAME', (CSRC / "body_maps.h").read_text())
    assert "exp2" in maps
    assert [name for name in MEMBERS[3:] + maps if f"test_{name}" not in globals()] == []


def test_dense_product(leaves):
    width = leaves.width
    shapes = [(0, 3), (1, 0), (5, 1), (6, 7), (13, 9), (7, 900)]  # The last is cut in slices.
    for n_rows, depth in shapes:
        rows, panel = leaves.normal(n_rows, depth + 3), leaves.normal(depth, width + 5)
        starts = leaves.normal(n_rows), leaves.normal(width)
        for row_start, column_start in (starts, (None, None)):
            before = leaves.normal(n_rows, width + 1)
            out = before.copy()
            operands = (rows, depth + 3, n_rows, depth, panel, width + 5)
            leaves("dense_product", *operands, row_start, column_start, out, width + 1)
            start = before[:, :width] if row_start is None else np.add.outer(*starts)
            leaves.assert_sum(out[:, :width], start, rows[:, :depth], panel[:, :width])
            np.testing.assert_array_equal(out[:, width], before[:, width])


def test_a_product_does_not_depend_on_its_place(leaves):
    width, n_rows, depth = leaves.width, 7, 33
    rows, panel = np.tile(leaves.normal(depth), (n_rows, 1)), leaves.normal(depth).repeat(width)
    starts = np.ones(n_rows, leaves.dtype), np.ones(width, leaves.dtype)
    out = leaves.normal(n_rows, width)
    leaves("dense_product", rows, depth, n_rows, depth, panel, width, *starts, out, width)
    assert len(np.unique(out)) == 1


def test_sparse_product(leaves):
    rows = leaves.normal(9, 20) * (leaves.random.random((9, 20)) < np.linspace(0, 1, 9)[:, None])
    owners, features = np.nonzero(rows)
    bounds = np.searchsorted(owners, np.arange(10)).astype(np.int64)
    slots = leaves.random.integers(12, size=20, dtype=np.int32)
    panel, out = leaves.normal(12, leaves.width), leaves.normal(9, leaves.width)
    starts = leaves.normal(9), leaves.normal(leaves.width)
    compressed = (rows[owners, features], features.astype(np.int32), bounds, 9)
    leaves("sparse_product", *compressed, slots, panel, *starts, out)
    leaves.assert_sum(out, np.add.outer(*starts), rows, panel[slots])
    before = out.copy()
    leaves("sparse_product", *compressed, slots, panel, None, None, out)
    leaves.assert_sum(out, before, rows, panel[slots])


def test_weigh(leaves):
    for n_terms, n_columns in [(0, 1), (1, 0), (17, leaves.width - 1), (40, leaves.width)]:
        coef, tile = leaves.normal(n_terms), leaves.normal(11, leaves.width)
        places = leaves.random.integers(11, size=n_terms, dtype=np.int32)
        before = leaves.random.standard_normal(n_columns)
        sums = before.copy()
        leaves("weigh", coef, places, n_terms, tile, sums, n_columns)
        leaves.assert_sum(sums, before, coef, tile[places, :n_columns])


def mapped(leaves, leaf, values, degree=1):
    """The values, repeated to fill whole panels, and what the leaf makes of them."""
    x = np.resize(values, -(-len(values) // leaves.width) * leaves.width).astype(leaves.dtype)
    found = x.copy()
    leaves.map(leaf, found[None], degree=degree)
    return x.astype(EXACT), found


def test_exp2(leaves):
    floor = -64 if leaves.dtype == np.float32 else -300
    edges = [0, -0.0, 1e-6, 5, 63, floor - 1, -1e30, -np.inf, *np.arange(floor, 0, 0.5)]
    spread = leaves.random.random(5000)
    x, found = mapped(leaves, "exp2", np.r_[edges, -spread, floor * spread])
    assert np.abs(found / np.exp2(np.maximum(x, floor)) - 1).max() <= 6 * leaves.unit
    assert found[0] == 1


def test_tanh(leaves):
    spread = leaves.normal(4000) * np.logspace(-6, 2, 4000)
    x, found = mapped(leaves, "tanh", np.r_[0, 1e30, -1e30, np.inf, -np.inf, spread])
    assert np.abs(found - np.tanh(x)).max() <= 8 * leaves.unit


def test_identity(leaves):
    x, found = mapped(leaves, "identity", leaves.normal(50))
    assert np.array_equal(found, x)


def test_power(leaves):
    values = np.r_[0, leaves.random.uniform(0.5, 2, 200) * leaves.random.choice([-1, 1], 200)]
    for degree in (0, 1, 2, 3, 4, 7, 10, 33):
        x, found = mapped(leaves, "power", values, degree)
        assert np.all(np.abs(found - x**degree) <= degree * leaves.unit * np.abs(x**degree))


def test_tanimoto(leaves):
    a, b = leaves.normal(5, 3).astype(EXACT), leaves.normal(2 * leaves.width, 3).astype(EXACT)
    a[0], b[0], b[1], b[2] = 0, 0, a[1], -a[1]
    rows, columns = ((-(x * x).sum(axis=1) / 2).astype(leaves.dtype) for x in (a, b))
    tile = (-((a[:, None] - b) ** 2).sum(axis=2) / 2).astype(leaves.dtype)
    h, t = -np.add.outer(rows.astype(EXACT), columns), tile.astype(EXACT)
    h[0, 0] = 1
    expected = (h + t) / (h - t)
    columns[3], tile[:, 3], expected[:, 3] = -np.inf, np.nan, 0
    leaves.map("tanimoto", tile, rows, columns)
    assert np.abs(tile - expected).max() <= 5 * leaves.unit
    assert tile[0, 0] == tile[1, 1] == 1


def with_gaps(leaves, n, infinity):
    """Gradients of which about half cannot move."""
    values = leaves.normal(n)
    values[leaves.random.permutation(n)[: n // 2]] = infinity
    return values


def test_step(leaves):
    for n in 2 * leaves.lanes * np.array([1, 2, 3, 50] * 5):
        before = with_gaps(leaves, n, -np.inf), with_gaps(leaves, n, np.inf)
        rise, fall = (values.copy() for values in before)
        first, second = leaves.normal(n), leaves.normal(n)
        found = np.zeros(1, [("top", "f8"), ("bottom", "f8"), ("top_index", "u8")])
        leaves("step", rise, fall, first, second, 0.375, n, found)
        for after, old in zip((rise, fall), before):
            expected = old - 0.375 * (first.astype(EXACT) - second)
            np.testing.assert_allclose(after, expected, rtol=0, atol=16 * leaves.unit)
        assert found.item() == (rise.max(), fall.min(), rise.argmax())


def test_partner(leaves):
    top, own, least = 2.0, 1.0, 2.0**-10
    for n in 2 * leaves.lanes * np.array([1, 2, 3, 50] * 5):
        fall, row, diagonal = with_gaps(leaves, n, np.inf), leaves.normal(n), leaves.normal(n) + 4
        curvature = np.maximum(own + diagonal.astype(EXACT) - 2 * row, least)
        gain = np.maximum(top - fall, 0) ** 2 / curvature
        found = int(leaves("partner", fall, row, diagonal, top, own, least, n))
        assert gain[found] == gain.max()


def lengths(leaves):
    """Either side of one register, and of the four that a loop takes at a time."""
    return [0, *(leaves.lanes * count + extra for count in (1, 4, 9) for extra in (-1, 0, 1))]


def test_dot(leaves):
    for n in lengths(leaves):
        x, y = leaves.normal(n), leaves.normal(n)
        leaves.assert_sum(leaves("dot", x, y, n), 0, x, y)


def test_axpy(leaves):
    for n in lengths(leaves):
        x, before = leaves.normal(n), leaves.normal(n)
        y = before.copy()
        leaves("axpy", -1.375, x, y, n)
        leaves.assert_sum(y, before, x[:, None], np.array([-1.375]))


def test_scatter(leaves):
    """In float64 it has the very bits of a product's term."""
    width = leaves.width
    factor, values, before = leaves.normal(1), leaves.normal(width), leaves.normal(2 * width)
    places = leaves.random.permutation(2 * width)[:width].astype(np.int32)
    out, expected, product = before.copy(), before.copy(), before[places]
    leaves("scatter", float(factor[0]), values, places, width, out)
    leaves.assert_sum(out[places], before[places], factor, values[None])
    starts = np.zeros(1, leaves.dtype), before[places]
    leaves("dense_product", factor, 1, 1, 1, values, width, *starts, product, width)
    expected[places] = product if leaves.dtype == np.float64 else out[places]
    np.testing.assert_array_equal(out, expected)


def test_chains(leaves):
    """Each has the very bits of `weigh`."""
    bounds = np.array([0, 4, 4, 84], np.int64)
    coef, values, totals = leaves.normal(84), leaves.normal(11), leaves.normal(3, 4)
    places = leaves.random.integers(11, size=84, dtype=np.int32)
    leaves("chains", coef, places, bounds, 3, values, totals)
    for (bundle, chain), total in np.ndenumerate(totals):
        terms, weighed = np.arange(bounds[bundle] + chain, bounds[bundle + 1], 4), np.zeros(1)
        leaves.assert_sum(total, 0, coef[terms], values[places[terms]])
        tile = values.repeat(leaves.width)
        leaves("weigh", coef[terms], places[terms], len(terms), tile, weighed, 1)
        assert total == weighed[0]


def test_stream(leaves):
    tile, places = leaves.normal(3, leaves.width), np.array([2, 0, 3], np.int64)
    expected = np.zeros((4, leaves.width + -leaves.width % 16), leaves.dtype)
    expected[places, : leaves.width] = tile
    memory = np.zeros(expected.nbytes + 64, np.uint8)
    leaves("stream", tile, 3, places, memory, expected.shape[1])
    assert memory[memory[0] :][: expected.nbytes].tobytes() == expected.tobytes()


def test_transpose(leaves):
    lanes = leaves.lanes
    shapes = [(0, 3), (1, 1), (lanes, lanes), (3 * lanes, 2 * lanes + 1), (2 * lanes + 3, 37)]
    for streaming in (0, 1):
        for n_rows, n_columns in shapes:
            source, expected = leaves.normal(n_rows, 41), np.zeros((41, 64), leaves.dtype)
            expected[:n_columns, :n_rows] = source[:, :n_columns].T
            memory = np.zeros(expected.nbytes + 64, np.uint8)
            leaves("transpose", source, 41, n_rows, n_columns, memory, 64, streaming)
            assert memory[memory[0] :][: expected.nbytes].tobytes() == expected.tobytes()


def test_accumulate(leaves):
    for n_lines, n_columns in [(0, 4 * leaves.lanes), (3, 0), (16, 12 * leaves.lanes)]:
        lines = leaves.normal(n_lines, n_columns).astype(np.float32)
        (coef, weights), before = leaves.normal(2, n_lines), leaves.normal(2, n_columns)
        sums, squares = before.copy()
        leaves("accumulate", lines, n_lines, n_columns, coef, weights, sums, squares)
        leaves.assert_sum(sums, before[0], coef, lines)
        leaves.assert_sum(squares, before[1], weights, lines.astype(EXACT) ** 2)


def test_fetch(leaves):
    """It changes nothing, and memory that does not exist is no fault."""
    values = leaves.normal(5)
    given = values.copy()
    for n_bytes in 0, values.nbytes, 2**24:
        leaves("fetch", given, n_bytes)
    np.testing.assert_array_equal(given, values)
