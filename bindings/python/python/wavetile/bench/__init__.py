"""`python -m wavetile.bench`: times wavetile beside `torch.matmul`, on ROCm or CUDA."""
