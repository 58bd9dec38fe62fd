"""Tensors, the operators and the layers: on a GPU if PyTorch has one, and else on the CPU through the emulator."""

import copy
import json
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Shape, broadcasting_to, integers, placements, run_python, shapes

pytest.importorskip("torch")

import torch
from torch import Tensor, nn
from torch.nn import functional

import wavetile.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
ACTIVATIONS: dict[Any, Any] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def tensor(*shape: int, dtype: Any = torch.float16, seed: int = 0) -> Tensor:
    return torch.from_numpy(integers(shape, "float32", seed)).to(DEVICE, dtype)


def exact(a: Tensor, b: Tensor) -> Tensor:
    return a.float().cpu().double() @ b.float().cpu().double()


def assert_same(actual: Tensor, expected: Tensor) -> None:
    torch.testing.assert_close(actual.cpu(), expected.to("cpu", actual.dtype), rtol=0, atol=0)


@given(
    st.data(), shapes(), st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.float8_e5m2])
)
def test_shapes_types_and_views(data: st.DataObject, factors: tuple[Shape, Shape], dtype: Any) -> None:
    def view(shape: Shape, dtype: Any, seed: int) -> Tensor:
        placement = data.draw(placements(shape, backwards=False))
        return placement.view(tensor(placement.elements, dtype=dtype, seed=seed))

    a, b = view(data.draw(broadcasting_to(factors[0])), dtype, 0).expand(factors[0]), view(factors[1], dtype, 1)
    result, expected = wavetile.matmul(a, b), exact(a, b)
    usual = {torch.int8: torch.int32, torch.float8_e5m2: torch.float16}.get(dtype, dtype)
    assert (result.dtype, result.device) == (usual, a.device)
    assert_same(result, expected)
    bias = view(data.draw(broadcasting_to(expected.shape)), torch.float32, 2)
    assert_same(wavetile.matmul(a, b, bias=bias, out=view(expected.shape, torch.float32, 3)), expected + bias.cpu())


def test_out_may_be_an_input_and_autograd_sees_that_it_changed() -> None:
    a, weight = tensor(200, 200), tensor(200, 200).requires_grad_()
    expected, earlier = exact(a, a.T) + a.cpu(), (a * weight).sum()
    assert wavetile.matmul(a, a.T, out=a, beta=1) is a
    assert_same(a, expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        earlier.backward()


def test_a_pending_negation_counts() -> None:
    a = tensor(4, 4, dtype=torch.float32)
    assert_same(wavetile.matmul(torch.complex(a, a).conj().imag, a), -exact(a, a))


def test_bad_calls() -> None:
    a, weight = tensor(4, 4), tensor(4, 4).requires_grad_()
    for left in a, weight:
        with pytest.raises(TypeError, match=r"b must be a torch\.Tensor"):
            wavetile.matmul(left, integers((4, 4)))
        with pytest.raises(TypeError, match="float16 by bfloat16"):
            wavetile.matmul(left, a.bfloat16())
        with pytest.raises(ValueError, match=r"\(4, 4\) and \(3, 4\)"):
            wavetile.matmul(left, a[:3])
    freed = torch.ones(4, 4)
    freed.untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError), match=r"memory|storage"):
        wavetile.matmul(freed, freed)
    with pytest.raises(TypeError, match="int64"):
        wavetile.matmul(a.long(), a.long())
    with pytest.raises(TypeError, match="b must be an array on the host"):
        wavetile.matmul(integers((4, 4)), a)
    with pytest.raises(ValueError, match="no gradient"):
        wavetile.matmul(a, weight, out=a.clone())
    with pytest.raises(NotImplementedError, match="no gradient"):
        wavetile.matmul(a, weight, scale_a=tensor(1, dtype=torch.float32)).sum().backward()


@given(shapes())
def test_the_fake_implementation_gives_the_real_shape(factors: tuple[Shape, Shape]) -> None:
    a, b = (torch.empty(shape, device="meta", dtype=torch.int8) for shape in factors)
    result = wavetile.matmul(a, b)
    assert (result.shape, result.dtype) == (exact(*(tensor(*shape) for shape in factors)).shape, torch.int32)


@pytest.mark.parametrize(
    ("a", "b", "activation"), [((2, 5, 8), (8, 3), "gelu"), ((2, 1, 5, 8), (3, 8, 3), "relu"), ((8,), (2, 8, 3), None)]
)
def test_opcheck(a: Shape, b: Shape, activation: str | None) -> None:
    inputs = [tensor(*shape).requires_grad_() for shape in (a, b, (3,))]
    torch.library.opcheck(torch.ops.wavetile.matmul.default, inputs, {"activation": activation, "alpha": 0.25})


def test_opcheck_of_the_operator_that_writes() -> None:
    inputs = (tensor(5, 3), tensor(5, 8), tensor(8, 3))
    torch.library.opcheck(torch.ops.wavetile.matmul_into.default, inputs, {"beta": 2.0})


@settings(max_examples=60)
@given(st.data(), shapes(), st.sampled_from(list(ACTIVATIONS)))
def test_gradients(data: st.DataObject, factors: tuple[Shape, Shape], activation: Any) -> None:
    shape = exact(*(tensor(*shape) for shape in factors)).shape
    layouts = [data.draw(placements(it, backwards=False)) for it in (*factors, data.draw(broadcasting_to(shape)))]
    ours = [it.view(tensor(it.elements, dtype=torch.float32)).requires_grad_() for it in layouts]
    a, b, bias = theirs = [it.detach().cpu().double().requires_grad_() for it in ours]
    grad = tensor(*shape, dtype=torch.float32, seed=1)
    wavetile.matmul(*ours[:2], bias=ours[2], alpha=0.125, activation=activation).backward(grad)
    ACTIVATIONS[activation](0.125 * (a @ b) + bias).backward(grad.cpu())
    for actual, expected in zip(ours, theirs, strict=True):
        torch.testing.assert_close(actual.grad.cpu(), expected.grad.float(), rtol=1e-5, atol=1e-4)


def test_second_derivatives() -> None:
    a, b = (tensor(*shape, dtype=torch.float32).requires_grad_() for shape in [(2, 3, 4), (4, 5)])
    results = []
    for y in wavetile.matmul(a, b, alpha=0.25, activation="silu"), functional.silu(0.25 * a @ b):
        [first] = torch.autograd.grad(y.sum(), a, create_graph=True)
        results.append(torch.autograd.grad(first.square().sum(), (a, b)))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-4)


def test_function_transforms() -> None:
    a, b = tensor(2, 3, 4, dtype=torch.float32), tensor(4, 5, dtype=torch.float32)

    def gradient_for_each(product: Any) -> Tensor:
        return torch.vmap(torch.func.grad(lambda b, a: product(a, b).square().sum()), in_dims=(None, 0))(b, a)

    assert_same(gradient_for_each(wavetile.matmul), gradient_for_each(torch.matmul))
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(wavetile.matmul, (a, b), (a, b))


def network() -> Any:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Sequential(nn.Linear(40, 8, bias=False))).to(DEVICE)


def assert_trains_alike(ours: Any, theirs: Any, x: Tensor, **tolerances: float) -> None:
    results = []
    for model in ours, theirs:
        y = model(x)
        results.append((y, torch.autograd.grad(y.float().square().mean(), list(model.parameters()))))
    torch.testing.assert_close(*results, **tolerances)


def test_swapping_keeps_parameters_and_results() -> None:
    model = network()
    parameters = dict(model.named_parameters())
    assert wavetile.torch.swap_linear(model, skip=["2"]) is model
    assert (type(model[0]), type(model[2][0])) == (wavetile.torch.Linear, nn.Linear)
    assert all(parameters[name] is parameter for name, parameter in model.named_parameters())
    swapped, x = copy.deepcopy(wavetile.torch.swap_linear(model)), tensor(3, 5, 24, dtype=torch.float32)
    assert_trains_alike(swapped, network(), x)
    assert_trains_alike(torch.fx.symbolic_trace(swapped), network(), x)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_trains_alike(swapped, network(), x, rtol=2**-6, atol=2**-8)
    with pytest.raises(ValueError, match="head"):
        wavetile.torch.swap_linear(model, skip="head")


def test_a_layer_with_an_activation() -> None:
    ours, theirs = wavetile.torch.Linear(24, 9, device=DEVICE, activation="silu"), nn.Linear(24, 9, device=DEVICE)
    theirs.load_state_dict(ours.state_dict())
    assert_trains_alike(ours, nn.Sequential(theirs, nn.SiLU()), tensor(24, dtype=torch.float32))


def test_a_model_compiles_whole_for_any_length() -> None:
    backend = "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(wavetile.torch.swap_linear(network()), fullgraph=True, dynamic=True, backend=backend)
    assert_trains_alike(compiled, network(), tensor(3, 5, 24, dtype=torch.float32))
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_trains_alike(compiled, network(), tensor(4, 7, 24, dtype=torch.float32))


def test_the_first_call_may_be_compiled() -> None:
    program = """if True:
        import torch, wavetile
        def twice(a, out):
            return wavetile.matmul(wavetile.matmul(a, a), a, out=out, beta=1)
        a, out = torch.ones(2, 2), torch.ones(2, 2)
        torch.compile(twice, fullgraph=True, backend="aot_eager")(a, out)
        print(out.tolist())
    """
    child = run_python("-c", program)
    assert child.stdout == "[[5.0, 5.0], [5.0, 5.0]]\n", child.stderr


def test_a_tensor_parallel_layer_on_two_processes(tmp_path: Path) -> None:
    child = run_python(Path(__file__).with_name("tensor_parallel.py"), tmp_path / "rendezvous")
    assert child.returncode == 0, child.stderr


def test_the_benchmark_writes_a_report(tmp_path: Path) -> None:
    rows, report = tmp_path / "shapes.csv", tmp_path / "report.json"
    rows.write_text('name;batch;m;n;k;c_layout;dtype\n"a ""b""";2;33;20;70;C;bf16\nint;1;8;16;32;R;int8\n')
    child = run_python("-m", "wavetile.bench", rows, "--report", report, "--rounds", 1)
    assert child.returncode == 0, child.stdout + child.stderr
    first, second = json.loads(report.read_text())["rows"]
    assert (first["name"], first["sizes"], first["strides"][2]) == ('a "b"', [2, 33, 20, 70], [660, 1, 33])
    assert (first["error"], second["error"], first["ratio"] is None) == (None, None, DEVICE == "cpu")


def test_the_benchmark_notices_one_wrong_bit() -> None:
    from wavetile.bench._measure import fault

    a, b = tensor(9, 16), tensor(16, 7)
    c = wavetile.matmul(a, b)
    assert fault(a, b, c) is None
    c.view(torch.int16).view(-1)[c.argmax()] += 1
    assert fault(a, b, c) == "wrong: 1 of 63 elements checked in matrix 0"


@needs_gpu
def test_work_goes_on_the_current_stream() -> None:
    a, b = tensor(300, 4096), tensor(4096, 200)
    late = torch.zeros_like(a)
    wavetile.matmul(late, b, split_k=4)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream the product would run during this wait, on zeros.
        torch.cuda._sleep(200_000_000)
        result = wavetile.matmul(late.copy_(a), b, split_k=4)
        assert not torch.cuda.current_stream().query()
        assert_same(result, exact(a, b))


@needs_gpu
def test_streams_share_a_plan() -> None:
    b, streams = tensor(4096, 512), [torch.cuda.Stream() for _ in range(4)]
    inputs, results = [tensor(16, 4096, seed=seed) for seed in range(4)], []
    torch.cuda.synchronize()
    for turn in range(200):
        with torch.cuda.stream(streams[turn % 4]):
            if turn < 4:
                torch.cuda._sleep(100_000_000)
            results.append(wavetile.matmul(inputs[turn % 4], b, split_k=8))
    torch.cuda.synchronize()
    for first, a in enumerate(inputs):
        assert_same(torch.stack(results[first::4]), exact(a, b).expand(50, -1, -1))


@needs_gpu
def test_the_first_call_may_be_captured() -> None:
    program = """if True:
        import torch, wavetile.torch
        layer = wavetile.torch.Linear(4096, 64, bias=False, device="cuda", dtype=torch.half)
        x, graph = torch.zeros(16, 4096, device="cuda", dtype=torch.half), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = layer(x), wavetile.matmul(x[:, 1:], x.T[1:], split_k=4)
        torch.nn.init.ones_(layer.weight)
        x[:, :100] = 1
        graph.replay()
        print([result.unique().tolist() for result in results])
    """
    child = run_python("-c", program)
    assert child.stdout == "[[100.0], [99.0]]\n", child.stderr


@needs_gpu
def test_a_tensor_on_the_host_is_not_mixed_in() -> None:
    with pytest.raises(ValueError, match=r"a is on \w+:0, but bias is on the host"):
        wavetile.matmul(tensor(4, 4), tensor(4, 4), bias=tensor(4).cpu())
