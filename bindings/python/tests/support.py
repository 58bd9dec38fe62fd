"""Inputs whose products are exact, and views of them."""

import os
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def integers(shape: Shape, dtype: Any = np.float16, seed: int = 0) -> Array:
    """Small enough for every input type to hold, and for float32 to sum exactly."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(-3, 4, shape)).astype(dtype)


def exact(a: Array, b: Array) -> Array:
    return np.asarray(np.matmul(a.astype(np.float64), b.astype(np.float64)))


def assert_same(actual: Any, expected: Array, dtype: Any) -> None:
    """`actual` is `expected`, rounded once to `dtype`."""
    assert (actual.shape, actual.dtype) == (expected.shape, np.dtype(dtype))
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(dtype).astype(np.float64))


def run_python(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables}, timeout=300)


@dataclass
class Placement:
    """A way to lay out an array inside a larger one: an order of the axes, a step along each, and an offset."""

    shape: Shape
    order: list[int]
    steps: list[int]
    offset: int

    @property
    def elements(self) -> int:
        """The length of the larger array."""
        return self.offset + int(np.prod(self._padded()))

    def view(self, flat: Any) -> Any:
        """Takes the array out of a flat one of NumPy, CuPy or PyTorch."""
        padded = self._padded()
        stored = flat[self.offset :].reshape([padded[axis] for axis in self.order])
        axes = [self.order.index(axis) for axis in range(len(padded))]
        whole = stored.permute(axes) if hasattr(stored, "permute") else stored.transpose(axes)
        return whole[(*(slice(None, None, step) for step in self.steps), ...)]

    def _padded(self) -> list[int]:
        return [length * abs(step) for length, step in zip(self.shape, self.steps, strict=True)]


def placements(shape: Shape, *, backwards: bool = True) -> st.SearchStrategy[Placement]:
    step = st.sampled_from([1, 1, 1, 2, *([-1, -2] if backwards else [])])
    steps = st.lists(step, min_size=len(shape), max_size=len(shape))
    return st.builds(Placement, st.just(shape), st.permutations(range(len(shape))), steps, st.sampled_from([0, 1, 16]))


@st.composite
def shapes(draw: st.DrawFn) -> tuple[Shape, Shape]:
    """The shapes of two factors: vectors, matrices and batches that broadcast, a few of them empty."""
    m, n, k = (draw(st.sampled_from([2, 1, 3, 5, 8, 16, 17, 33, 64, 70, 0])) for _ in range(3))
    least = draw(st.sampled_from([1, 1, 1, 1, 0]))
    batches = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=least, max_side=3))
    a, b = (*batches.input_shapes[0], m, k), (*batches.input_shapes[1], k, n)
    return draw(st.sampled_from([(a, b), (a, b), (a, b), ((k,), b), (a, (k,)), ((k,), (k,))]))


def broadcasting_to(shape: Shape) -> st.SearchStrategy[Shape]:
    lengths = st.tuples(*(st.sampled_from([length, 1]) for length in shape))
    return st.builds(lambda kept, first: kept[first:], lengths, st.integers(0, len(shape)))
