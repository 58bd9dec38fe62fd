"""`wavetile.matmul` on tensors: on a GPU if PyTorch has one, and else on the CPU through the emulator."""

import io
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
from torch.autograd import forward_ad
from torch.nn import functional
from torch_support import DEVICE, assert_same, exact, floats, needs_gpu, on_wavetile, tensor, train, watching

import wavetile.torch

ACTIVATIONS: dict[Any, Any] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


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


def test_bad_calls() -> None:
    a, weight = tensor(4, 4), tensor(4, 4).requires_grad_()
    for left in a, weight:
        with pytest.raises(TypeError, match=r"b must be a torch\.Tensor"):
            wavetile.matmul(left, integers((4, 4)))
        with pytest.raises(TypeError, match="float16 by bfloat16"):
            wavetile.matmul(left, a.bfloat16())
        with pytest.raises(ValueError, match=r"\(4, 4\) and \(3, 4\)"):
            wavetile.matmul(left, a[:3])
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


def test_float64_passes_gradcheck_with_a_bias_and_another_c() -> None:
    inputs = [tensor(*shape, dtype=torch.float64).requires_grad_() for shape in [(2, 3), (3, 2), (2,), (2, 2)]]
    assert torch.autograd.gradcheck(
        lambda a, b, bias, c_in: wavetile.matmul(a, b, bias=bias, c_in=c_in, beta=0.5, batch_invariant=True), inputs
    )


def test_an_8_bit_result_and_its_amax_are_compiled() -> None:
    def layer(a: Tensor, b: Tensor, scale: Tensor, amax: Tensor) -> Any:
        return wavetile.matmul(a, b, out_dtype=torch.float8_e5m2, scale_c=scale, amax=amax)

    a, b, amax = tensor(5, 8), tensor(8, 3), floats(1)
    result = torch.compile(layer, backend="aot_eager", fullgraph=True)(a, b, amax.new_full((), 0.5), amax)
    assert_same(result.float(), (exact(a, b) / 2).to(torch.float8_e5m2).float())
    assert amax.item() == exact(a, b).abs().max()


def test_autograd_sees_that_amax_changed() -> None:
    weight, amax = floats(1).requires_grad_(), floats(1)
    product = weight * amax
    torch.compile(wavetile.matmul, backend="aot_eager", fullgraph=True)(tensor(2, 8), tensor(8, 2), amax=floats(1))
    wavetile.matmul(tensor(2, 8), tensor(8, 2), amax=amax)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.backward()


def test_c_in_is_checked_when_it_has_a_gradient() -> None:
    with pytest.raises(TypeError, match="c_in must be"):
        wavetile.matmul(tensor(2, 8), tensor(8, 2), c_in=floats(2, 2).requires_grad_(), beta=1)


def test_second_derivatives() -> None:
    a, b = (tensor(*shape, dtype=torch.float32).requires_grad_() for shape in [(2, 3, 4), (4, 5)])
    results = []
    for y in wavetile.matmul(a, b, alpha=0.25, activation="silu"), functional.silu(0.25 * a @ b):
        [first] = torch.autograd.grad(y.sum(), a, create_graph=True)
        results.append(torch.autograd.grad(first.square().sum(), (a, b)))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-4)


def reverse_of_reverse(function: Any, x: Tensor) -> Tensor:
    """Through `abs`, whose second derivative is a zero with no memory."""
    [first] = torch.autograd.grad(function(x.requires_grad_()).abs().sum(), x, create_graph=True)
    return torch.autograd.grad(first.square().sum(), x)


def forward_of_reverse(function: Any, x: Tensor) -> Tensor:
    with forward_ad.dual_level():
        x = forward_ad.make_dual(x.requires_grad_(), x + 1)
        return forward_ad.unpack_dual(*torch.autograd.grad(function(x).square().sum(), x)).tangent


def tangent(function: Any, x: Tensor) -> Tensor:
    return torch.func.jvp(function, (x,), (x + 1,))[1]


TRANSFORMS: dict[str, Any] = {
    "reverse of reverse": reverse_of_reverse,
    "forward of reverse": forward_of_reverse,
    "jvp": tangent,
    "compiled jvp": lambda function, x: torch.compile(lambda x: tangent(function, x), backend="aot_eager")(x),
    "jvp of jvp": lambda function, x: tangent(lambda x: tangent(function, x), x),
    "grad of jvp": lambda function, x: torch.func.grad(lambda x: tangent(function, x).sum())(x),
    "hessian": lambda function, x: torch.func.hessian(lambda x: function(x).sum())(x),
    "vmap of grad": lambda function, x: torch.vmap(torch.func.grad(lambda x: function(x).sum()))(x.expand(2, 3, 3)),
    "batched gradients": lambda function, x: torch.autograd.functional.jacobian(function, x, vectorize=True),
    "functionalize": lambda function, x: torch.func.functionalize(function)(x),
}


@pytest.mark.parametrize("product", [wavetile.matmul, torch.ops.wavetile.matmul], ids=["function", "operator"])
@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name: str, activation: Any, product: Any) -> None:
    torch._dynamo.reset_code_caches()
    expected = TRANSFORMS[name](lambda x: ACTIVATIONS[activation](0.25 * (x @ x.T) + x[0]), floats(3, 3))
    with on_wavetile():
        actual = TRANSFORMS[name](lambda x: product(x, x.T, bias=x[0], alpha=0.25, activation=activation), floats(3, 3))
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-4)


@settings(max_examples=60)
@given(st.data(), shapes(), st.sampled_from([2, 1, 0]))
def test_vmap_is_one_product(data: st.DataObject, factors: tuple[Shape, Shape], items: int) -> None:
    shape = exact(*(tensor(*shape) for shape in factors)).shape
    each = (*factors, data.draw(broadcasting_to(shape)))
    axes = data.draw(st.tuples(*[st.sampled_from([0, -1, None])] * 3).filter(lambda axes: axes != (None,) * 3))
    inputs = [
        tensor(*it) if axis is None else tensor(items, *it).movedim(0, axis)
        for it, axis in zip(each, axes, strict=True)
    ]
    with on_wavetile(1):
        result = torch.vmap(lambda a, b, bias: wavetile.matmul(a, b, bias=bias), axes)(*inputs)
    assert result.shape == (items, *shape)
    for item in range(items):
        a, b, bias = (it if axis is None else it.select(axis, item) for it, axis in zip(inputs, axes, strict=True))
        assert_same(result[item], exact(a, b) + bias.cpu())


def test_a_product_with_out_has_no_tangent_rather_than_zero() -> None:
    compiled = torch.compile(tangent, backend="aot_eager", fullgraph=True)
    with pytest.raises(Exception, match="no gradient"):
        compiled(lambda x: wavetile.matmul(x, x, out=torch.zeros(3, 3, device=DEVICE)), floats(3, 3))


@pytest.mark.parametrize("activation", [None, "silu"])
def test_an_input_that_no_gradient_needs_may_change(activation: Any) -> None:
    def gradient(layer: Any) -> Tensor:
        h = 0.25 * x
        h += layer(h)
        return torch.autograd.grad(h.sum(), x)

    x, weight = floats(4, 4).requires_grad_(), floats(4, 4, seed=1)
    expected = gradient(lambda h: ACTIVATIONS[activation](h @ weight))
    torch.testing.assert_close(gradient(lambda h: wavetile.matmul(h, weight, activation=activation)), expected)


@pytest.mark.parametrize(
    ("dtype", "factor", "grad", "expected"),
    [
        (torch.float16, 2.0**-10, 2.0**17, 256),
        (torch.float16, 2.0**15, 2.0**-30, 2.0**-14),
        (torch.bfloat16, 3.0, 1 + 2.0**-8, 6.03125),
    ],
)
def test_the_gradient_of_a_float32_result_is_not_narrowed(
    dtype: Any, factor: float, grad: float, expected: float
) -> None:
    a, b = (torch.full((2, 2), factor, dtype=dtype, device=DEVICE, requires_grad=True) for _ in range(2))
    wavetile.matmul(a, b, out_dtype=torch.float32).backward(torch.full((2, 2), grad, device=DEVICE))
    assert a.grad.unique().tolist() == b.grad.unique().tolist() == [expected]


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_a_sum_too_large_for_the_result_s_type_has_a_slope(activation: Any) -> None:
    a = torch.full((2, 2), 256.0, dtype=torch.float16, device=DEVICE, requires_grad=True)
    wavetile.matmul(a, -a, activation=activation).sum().backward()
    assert a.grad.unique().tolist() == [0]


def test_a_layer_with_an_activation() -> None:
    ours, theirs = wavetile.torch.Linear(24, 9, device=DEVICE, activation="silu"), nn.Linear(24, 9, device=DEVICE)
    theirs.load_state_dict(ours.state_dict())
    theirs, x = nn.Sequential(theirs, nn.SiLU()), floats(24)
    torch.testing.assert_close(train(ours, x), train(theirs, x))
    torch.testing.assert_close(tangent(ours, x), tangent(theirs, x))
    with pytest.warns(UserWarning, match="TorchScript"):
        torch.testing.assert_close(torch.jit.script(ours)(x), theirs(x))
    # Rounded once, 2049 and -2048 give 1.
    x, weight = torch.tensor([2048.0, 1]).to(DEVICE, torch.half), torch.ones(1, 2).to(DEVICE, torch.half)
    assert wavetile.torch.linear(x, weight.requires_grad_(), -x[:1], "relu").item() == 1
    assert wavetile.torch.linear(*[tensor(2, 2, dtype=torch.int8)] * 2).dtype == torch.int32


def test_flop_counters_count_the_first_call() -> None:
    program = """if True:
        import torch, wavetile
        from torch.utils.flop_counter import FlopCounterMode
        a, b = torch.ones(3, 4, 8), torch.ones(8, 2)
        for call in (
            lambda: wavetile.matmul(a, b),
            lambda: wavetile.matmul(a, b, out=torch.ones(3, 4, 2)),
            lambda: torch.ops.wavetile.matmul(a.to("meta"), b.to("meta")),
            lambda: wavetile.matmul(a.requires_grad_(), b).sum().backward(),
        ):
            with FlopCounterMode(display=False) as counter:
                call()
            print(counter.get_total_flops())
    """
    child = run_python("-c", program)
    assert child.stdout.split() == ["384", "384", "384", "768"], child.stderr


def test_a_product_exports_to_onnx() -> None:
    class Square(nn.Module):
        def forward(self, x: Tensor) -> Any:
            return wavetile.matmul(x, x, bias=x[0], alpha=2, activation="relu")

    runtime, x, file = pytest.importorskip("onnxruntime"), floats(4, 4), io.BytesIO()
    with watching() as seen:
        file.write(torch.onnx.export(Square().eval(), (x,), input_names=["x"]).model_proto.SerializeToString())
    [y] = runtime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"]).run(
        None, {"x": x.cpu().numpy()}
    )
    assert_same(torch.from_numpy(y), Square()(x))
    assert ["exported" in warning for warning in seen.warnings] == [True]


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


def test_the_benchmark_knows_doubles_and_saturation() -> None:
    from wavetile.bench._measure import fault

    a, b = torch.rand(2, 8, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert fault(a, b, a @ b) is None
    assert fault(a, b, (a.float() @ b.float()).double()) is not None
    large = torch.full((8, 8), 100.0)
    assert fault(large, large, torch.full((8, 8), 448.0).to(torch.float8_e4m3fn)) is None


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
