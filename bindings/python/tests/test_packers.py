"""The readers, on layers that the libraries packed. `pytest -m packers` runs it, with packers.txt on the path."""

import pytest

import wavetile

pytestmark = pytest.mark.packers


@pytest.mark.parametrize(
    ("packer", "count"),
    [
        ("transformers_fp8", 3),
        ("transformers_mxfp4", 1),
        ("compressed_tensors", 12),
        ("gptqmodel", 5),
        ("autoawq", 2),
        ("quark", 7),
    ],
)
def test_a_reader_gives_the_librarys_own_values(packer: str, count: int) -> None:
    import packers
    import torch

    layers = list(getattr(packers, packer)())
    assert len(layers) == count
    for name, tensors, config, expected in layers:
        assert torch.equal(wavetile.Quantized.from_checkpoint(tensors, config).dequantize(), expected), name
