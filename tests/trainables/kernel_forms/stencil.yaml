trainable: kernel
settings:
  source: stencil.cu
  entry: stencil
  sizes: {n: 16}
  global_size: n
  local_size: n
  arguments:
    x: {dtype: float32, shape: [n + 2]}
    weights: {dtype: float32, shape: [3], constant: true}
    width: {dtype: int32, value: 3, constant: true}
    y: {dtype: float32, shape: [n], output: true}
  reference: functions.py:weighted
space: {WRONG: [0, 1]}
search: {strategy: grid}
