"""`wavetile.torch.enable`: the operators' forms, what is left to PyTorch, undoing, threads and compilers."""

import itertools
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from support import run_python

pytest.importorskip("torch")

import torch
from torch import Tensor
from torch_support import DEVICE, assert_same, exact, floats, needs_gpu, network, on_wavetile, tensor, train, watching

from wavetile.torch import Linear, _blas, _switch, enable

BATCHES = {"mm": (), "bmm": (2,), "addmm": (), "baddbmm": (2,)}


def runs_on_wavetile() -> bool:
    with watching() as seen:
        assert_same(tensor(3, 4) @ tensor(4, 5), exact(tensor(3, 4), tensor(4, 5)))
    return seen.products == 1


@pytest.mark.parametrize("kind", [torch.nn.Linear, Linear])
def test_a_layer_can_be_batch_invariant(kind: Any) -> None:
    torch.manual_seed(0)
    layer, x = kind(1152, 40, device=DEVICE), torch.randn(300, 1152, device=DEVICE)
    with enable(DEVICE, batch_invariant=True), on_wavetile(2), torch.no_grad():
        assert torch.equal(layer(x)[299:], layer(x[299:]))
    assert _switch.invariant_holds == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", BATCHES)
def test_every_form(name: str, dtype: Any) -> None:
    batch, operator = BATCHES[name], getattr(torch, name)
    a, b = tensor(*batch, 5, 8, dtype=dtype), tensor(*batch, 3, 8, dtype=dtype).mT
    shape = (*batch, 5, 3)
    cases: list[Any] = [((), {}, exact(a, b))]
    if "add" in name:
        addends = [tensor(*it, dtype=dtype) for it in [shape, (3,), (5, 1), ()]]
        cases = [
            ((addend,), {"beta": beta, "alpha": alpha}, beta * addend.cpu() + alpha * exact(a, b))
            for addend, (beta, alpha) in itertools.product(addends, [(1, 1), (0, 2), (-0.5, 0.25)])
        ]
    for addend, scalars, expected in cases:
        outs = [
            None,
            a.new_empty(0),
            a.new_full(shape, math.nan),
            a.new_full((*batch, 3, 10), math.nan).mT[..., ::2, :],
        ]
        with enable(DEVICE), on_wavetile(len(outs)):
            for out in outs:
                result = operator(*addend, a, b, **scalars, out=out)
                assert result.dtype == dtype
                assert result.is_contiguous() if out is None else result is out
                assert_same(result, expected)
        if addend:
            with enable(DEVICE), on_wavetile(1):
                updated = addend[0].expand(shape).clone()
                assert getattr(updated, f"{name}_")(a, b, **scalars) is updated
                assert_same(updated, expected)


@pytest.mark.parametrize("name", BATCHES)
def test_a_float32_result(name: str) -> None:
    batch = BATCHES[name]
    a, b = 64 * tensor(*batch, 5, 8), 1024 * tensor(*batch, 8, 3)
    for addend in [tensor(5, 3), floats(5, 3)] if "add" in name else [None]:
        addend = addend if addend is None else addend.expand(*batch, 5, 3)
        for out in None, floats(*batch, 5, 3):
            with enable(DEVICE), on_wavetile(1):
                if DEVICE == "cpu":
                    # PyTorch has this form only on a GPU, so there is no kernel to replace.
                    result = _blas.multiply(a.dim(), addend, a, b, torch.float32, out=out)
                else:
                    operands = (a, b) if addend is None else (addend, a, b)
                    result = getattr(torch, name)(*operands, out_dtype=torch.float32, out=out)
            assert result.dtype == torch.float32
            assert_same(result, exact(a, b) + (0 if addend is None else addend.cpu()))


def test_a_factor_of_zero_hides_nan() -> None:
    a, nan = tensor(4, 4), tensor(4, 4) * math.nan
    with enable(DEVICE), on_wavetile(4):
        assert_same(torch.addmm(nan, a, a, beta=0), exact(a, a))
        assert_same(nan.clone().addmm_(a, a, beta=0), exact(a, a))
        assert_same(torch.addmm(a, nan, nan, alpha=0), a)
        assert_same(torch.addmm(a, nan, nan, alpha=0, beta=2), 2 * a)


def test_out_may_share_memory_with_any_operand() -> None:
    for place, beta in itertools.product(range(3), [1, 2]):
        addend, a, b = operands = [tensor(6, 6, seed=seed) for seed in range(3)]
        expected = beta * addend.cpu() + exact(a, b)
        with enable(DEVICE), on_wavetile(1):
            assert_same(torch.addmm(*operands, beta=beta, out=operands[place].T), expected)


LEFT_TO_PYTORCH: dict[str, Callable[[Tensor], Tensor]] = {
    "float64": lambda x: x.double() @ x.double(),
    "complex64": lambda x: torch.complex(x, x).conj() @ torch.complex(x, -x),
    "sparse": lambda x: torch.addmm(x, x.to_sparse(), x) + x.to_sparse_csr() @ x,
    "nested": lambda x: torch.bmm(*[torch.nested.nested_tensor([x.double()])] * 2)[0],
    "alpha": lambda x: torch.addmm(x, x, x, alpha=math.inf).nan_to_num(),
    "resized": lambda x: torch.mm(x, x, out=x.new_empty(3)),
}


@pytest.mark.parametrize("reason", LEFT_TO_PYTORCH)
def test_pytorch_does_the_rest_with_one_warning(reason: str) -> None:
    inputs = [floats(size, size) for size in (4, 4, 9)]
    expected = [LEFT_TO_PYTORCH[reason](x) for x in inputs]
    with enable(DEVICE), watching() as seen:
        torch.testing.assert_close([LEFT_TO_PYTORCH[reason](x) for x in inputs], expected, rtol=0, atol=0)
    assert len([warning for warning in seen.warnings if reason in warning]) == 1
    assert len(seen.warnings) == len(set(seen.warnings))


BAD_CALLS: list[Callable[[Tensor], Any]] = [
    lambda x: torch.mm(x, x[:3]),
    lambda x: torch.mm(x, x[0]),
    lambda x: torch.mm(x[None], x),
    lambda x: torch.mm(x, x.half()),
    lambda x: torch.mm(x.half(), x.half(), out=x),
    lambda x: torch.mm(x, x.clone(), out=x.double()),
    lambda x: torch.bmm(x[None], x.expand(2, 4, 4)),
    lambda x: torch.addmm(x[:3], x, x),
    # On a GPU, PyTorch does not look at what a beta of 0 leaves out.
    lambda x: torch.addmm(x[:3], x, x, beta=0 if DEVICE == "cpu" else 2),
    lambda x: torch.addmm(x[None], x, x),
    lambda x: torch.addmm(x.half(), x, x),
    lambda x: torch.addmm(x.half(), x, x, beta=2),
    lambda x: torch.addmm(x, x.half(), x.half(), beta=0),
    lambda x: torch.addmm(x, x, x, alpha=1j),
    lambda x: torch.addmm(x, x, x, alpha=1e40),
    lambda x: x[:1].addmm_(x, x),
    lambda x: x[:0].addmm_(x, x),
    lambda x: x.repeat(2, 1, 1).baddbmm_(x[None], x[None]),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_bad_input_gets_the_error_that_it_got(call: Callable[[Tensor], Any]) -> None:
    with pytest.raises((RuntimeError, IndexError)) as before:
        call(floats(4, 4))
    x = floats(4, 4)
    with enable(DEVICE), on_wavetile(0), pytest.raises(before.type) as after:
        call(x)
    assert str(after.value) == str(before.value)
    assert_same(x, floats(4, 4))


@pytest.mark.parametrize("name", ["hip:77", "emu:gfx1", "nothing"])
def test_a_missing_device_is_an_error(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    import wavetile._devices

    monkeypatch.setenv("WAVETILE_DEVICE", name)
    monkeypatch.setattr(wavetile._devices, "opened", wavetile.Device)
    x, layer = torch.ones(2, 2), wavetile.torch.swap_linear(torch.nn.Linear(2, 2))
    with enable("cpu"), pytest.raises((RuntimeError, ValueError), match=name):
        x @ x
    for function in layer, torch.no_grad()(wavetile.torch.Linear(2, 2)):
        with pytest.raises((RuntimeError, ValueError), match=name):
            function(x)
    assert (x @ x).tolist() == [[2, 2], [2, 2]]


def test_what_cannot_be_enabled() -> None:
    for device in "cuda:0", "meta", "emu":
        with pytest.raises(ValueError, match=device):
            enable(device)
    if DEVICE == "cpu":
        with pytest.raises(RuntimeError, match="no GPU"):
            enable()


def test_each_call_is_undone_alone() -> None:
    assert not runs_on_wavetile()
    with enable(DEVICE):
        with enable(torch.device(DEVICE)):
            assert runs_on_wavetile()
        assert runs_on_wavetile()
        lasting = enable(DEVICE)
    with pytest.raises(ZeroDivisionError), enable(DEVICE):
        raise ZeroDivisionError
    with enable(DEVICE) as twice:
        twice.close()
    assert runs_on_wavetile()
    lasting.close()
    assert not runs_on_wavetile()


def test_a_process_gets_its_own_kernels_back_and_says_nothing() -> None:
    program = f"""if True:
        import gc, torch, wavetile.torch
        kernels = lambda: torch._C._dispatch_dump("aten::addmm")
        before = kernels()
        with wavetile.torch.enable({DEVICE!r}):
            during = kernels()
        print(before != during, before == kernels())
        wavetile.torch.enable({DEVICE!r})
        gc.collect()
        print(before != kernels())
    """
    child = run_python("-c", program)
    assert (child.stdout, child.stderr, child.returncode) == ("True True\nTrue\n", "", 0)


def test_threads_share_it_and_may_multiply_while_it_changes() -> None:
    done = threading.Event()

    def multiply() -> None:
        a = tensor(4, 4)
        while not done.is_set():
            assert_same(a @ a, exact(a, a))

    with ThreadPoolExecutor(2) as pool:
        with enable(DEVICE):
            assert pool.submit(runs_on_wavetile).result()
            busy = [pool.submit(multiply) for _ in range(2)]
        for _ in range(2000):
            enable(DEVICE).close()
        done.set()
        assert [it.result() for it in busy] == [None, None]
        assert not pool.submit(runs_on_wavetile).result()


def small_products(x: Tensor, w: Tensor) -> list[Tensor]:
    """Inductor would decompose the first five, and fuse the last two."""
    row, column = x[:1], w[:, :1]
    decomposed = [row @ column, x[:, :1] @ w[:1], torch.addmm(w[0], row, w), torch.bmm(row[None], column[None])]
    return [*decomposed, torch.bmm(column[None], row[None]), x @ w + w @ x]


@pytest.mark.parametrize("mode", ["default", "max-autotune-no-cudagraphs"] if DEVICE == "cuda" else ["default"])
def test_inductor_keeps_no_product_whatever_it_compiled_before(mode: str) -> None:
    x, w = floats(4, 4), floats(4, 4, seed=1)
    expected, compiled = small_products(x, w), torch.compile(small_products, fullgraph=True, mode=mode)
    counters = torch._dynamo.utils.counters["aot_autograd"]

    def check(products: int) -> None:
        with on_wavetile(products):
            torch.testing.assert_close(compiled(x, w), expected, rtol=0, atol=0)

    check(0)
    with enable(DEVICE), ThreadPoolExecutor(1) as pool:
        pool.submit(check, 7).result()
    with torch._dynamo.config.patch(error_on_recompile=True):
        check(0)
        with enable(DEVICE):
            check(7)
    # Both graphs are in the cache on disk now.
    hits = counters["autograd_cache_hit"]
    torch._dynamo.reset_code_caches()
    check(0)
    with enable(DEVICE):
        check(7)
    assert counters["autograd_cache_hit"] == hits + 2


def test_inductor_makes_no_template_and_calls_no_other_library() -> None:
    model, x = torch.nn.Linear(32, 32, device=DEVICE).eval(), floats(16, 32)
    options = {"max_autotune": True, "max_autotune_gemm_backends": "CPP,TRITON", "freezing": True}
    with torch.no_grad():
        expected = model(x)
        with enable(DEVICE), on_wavetile(1), torch._inductor.config.patch(options):
            torch.testing.assert_close(torch.compile(model)(x), expected)


def test_a_compiled_model_trains_at_any_length() -> None:
    inputs = [floats(3, 5, 24), floats(4, 7, 24)]
    expected = [train(network(), x) for x in inputs]
    with enable(DEVICE), on_wavetile(10):
        compiled = torch.compile(network(), fullgraph=True, dynamic=True)
        torch.testing.assert_close([train(compiled, x) for x in inputs], expected)


def test_compiled_forms_and_types() -> None:
    def forms(x: Tensor, alpha: int) -> list[Tensor]:
        updated = x[None].clone().baddbmm_(x[None], x[None], beta=2, alpha=alpha)
        wide = [torch.mm(x.half(), x.half(), out_dtype=torch.float32)] if DEVICE == "cuda" else []
        return [updated, torch.mm(x, x, out=torch.empty_like(x)), x.double() @ x.double(), *wide]

    x = floats(4, 4)
    expected = forms(x, 3)
    with enable(DEVICE), watching() as seen:
        torch.testing.assert_close(torch.compile(forms, fullgraph=True, dynamic=True)(x, 3), expected, rtol=0, atol=0)
    assert seen.products == len(expected) - 1
    assert ["float64" in warning for warning in seen.warnings] == [True]


def test_tensor_parallelism_on_two_processes(tmp_path: Path) -> None:
    child = run_python(Path(__file__).with_name("tensor_parallel.py"), tmp_path / "rendezvous")
    assert child.returncode == 0, child.stderr


@needs_gpu
def test_the_host_s_products_stay_with_pytorch() -> None:
    with enable(), on_wavetile(0):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).tolist() == [[2, 2], [2, 2]]
        with pytest.raises(RuntimeError, match="same device"):
            torch.addmm(torch.ones(4), floats(4, 4), floats(4, 4))


@needs_gpu
def test_graphs_replay_our_kernels() -> None:
    model, x, graph = network(), torch.zeros(5, 24, device=DEVICE), torch.cuda.CUDAGraph()
    expected = train(network(), floats(5, 24))
    with enable(), on_wavetile(5), torch.cuda.graph(graph):
        results = train(model, x)
    x.copy_(floats(5, 24))
    graph.replay()
    torch.testing.assert_close(results, expected)

    compiled = torch.compile(network(), mode="reduce-overhead")
    with enable():
        for products in 5, 5, 0:
            torch.compiler.cudagraph_mark_step_begin()
            with on_wavetile(products):
                torch.testing.assert_close(train(compiled, x), expected)
