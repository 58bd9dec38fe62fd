"""GPU arrays of libraries other than PyTorch."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Shape, assert_same, exact, integers, placements, run_python, shapes

import wavetile

FAKE_HIP = os.environ.get("WAVETILE_TEST_FAKE_HIP")
needs_gpu = pytest.mark.skipif(wavetile.default_device().emulated, reason="needs a GPU")


@pytest.mark.skipif(not FAKE_HIP, reason="needs WAVETILE_TEST_FAKE_HIP, the library built from tests/fake-hip")
def test_on_a_hip_that_the_process_has_loaded(tmp_path: Path) -> None:
    # Under a name of its own, as in PyTorch's wheels, and on no search path.
    library = tmp_path / "libamdhip64-0123abcd.so"
    library.write_bytes(Path(str(FAKE_HIP)).read_bytes())
    child = run_python(Path(__file__).with_name("on_fake_hip.py"), library, WAVETILE_DEVICE="")
    assert child.returncode == 0, child.stderr


@needs_gpu
@settings(max_examples=60)
@given(st.data(), shapes())
def test_cupy_on_its_current_stream(data: st.DataObject, factors: tuple[Shape, Shape]) -> None:
    cupy = pytest.importorskip("cupy")
    result = exact(*map(integers, factors)).shape
    layouts = [data.draw(placements(shape)) for shape in (*factors, result)]
    memories = [integers((layout.elements,)) for layout in layouts]
    expected = exact(layouts[0].view(memories[0]), layouts[1].view(memories[1]))
    with cupy.cuda.Stream(non_blocking=True):
        a, b, out = (layout.view(cupy.asarray(memory)) for layout, memory in zip(layouts, memories, strict=True))
        assert_same(wavetile.matmul(a, b, split_k=2).get(), expected, np.float16)
        assert_same(wavetile.matmul(a, b, out=out).get(), expected, np.float16)


@needs_gpu
def test_jax() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    a, b = integers((2, 30, 200)), integers((200, 50))
    result = wavetile.matmul(jnp.asarray(a), jnp.asarray(b), split_k=2)
    assert isinstance(result, jnp.ndarray)
    assert_same(np.asarray(result), exact(a, b), np.float16)
