# A profile for each shape, and a forest that chooses among them: tunewright profile gemm_profiles.yaml
trainable: gemm
settings: {vendor: false}  # our own kernels only; without this, OpenBLAS, MKL, CLBlast and cuBLAS compete
shapes:
  - {m: 1024, n: 1024, k: 1024}
  - {m: 128, n: 128, k: 128}
  - {m: 2048, n: 16, k: 1024}
  - {m: 32, n: 32, k: 16384}
search: {budget: 50, seed: 1}  # the budget is per shape
