"""Tensors whose products are exact, on a GPU if PyTorch has one, and a record of who computed what."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
import pytest
import torch
from support import integers
from torch import Tensor, nn

import wavetile._product
import wavetile.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def tensor(*shape: int, dtype: Any = torch.float16, seed: int = 0) -> Tensor:
    return torch.from_numpy(integers(shape, "float32", seed)).to(DEVICE, dtype, copy=True)


def floats(*shape: int, seed: int = 0) -> Tensor:
    return tensor(*shape, dtype=torch.float32, seed=seed)


def exact(a: Tensor, b: Tensor) -> Tensor:
    return torch.as_tensor(np.matmul(*(it.detach().float().cpu().double().numpy() for it in (a, b))))


def assert_same(actual: Tensor, expected: Tensor) -> None:
    torch.testing.assert_close(actual.cpu(), expected.to("cpu", actual.dtype), rtol=0, atol=0)


def network() -> Any:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Sequential(nn.Linear(40, 8, bias=False))).to(DEVICE)


def train(model: Any, x: Tensor) -> Any:
    """The output, and the parameters' gradients."""
    y = model(x)
    return y, torch.autograd.grad(y.float().square().mean(), [it for it in model.parameters() if it.requires_grad])


@dataclass
class Seen:
    products: int = 0
    warnings: list[str] = field(default_factory=list)


@contextlib.contextmanager
def watching() -> Iterator[Seen]:
    """Counts the products that the native library finishes, and collects wavetile's warnings at the end."""
    seen, multiply = Seen(), vars(wavetile._product)["multiply"]

    def counted(*arguments: Any) -> None:
        multiply(*arguments)
        seen.products += 1

    with mock.patch.object(wavetile._product, "multiply", counted), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wavetile.torch._switch.warn_afresh()
        yield seen
    seen.warnings = [str(it.message) for it in caught if str(it.message).startswith("wavetile")]


@contextlib.contextmanager
def on_wavetile(products: int | None = None) -> Iterator[None]:
    """wavetile computes that many products, or at least one, and leaves none to PyTorch."""
    with watching() as seen:
        yield
    assert seen.warnings == [], seen.warnings
    assert seen.products > 0 if products is None else seen.products == products
