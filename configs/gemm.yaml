# The built-in matrix product at one size: tunewright run gemm.yaml
trainable: gemm
settings: {m: 1024, n: 1024, k: 1024}
search: {budget: 60, seed: 1}
