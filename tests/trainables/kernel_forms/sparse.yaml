trainable: kernel
settings:
  source: sparse.cl
  entry: sparse
  sizes: {n: 20}
  global_size: n
  local_size: 4
  inputs: functions.py:sparse_matrix
  arguments:
    starts: {dtype: int32, shape: [n + 1]}
    columns: {dtype: int32, shape: [stored]}
    values: {dtype: float32}
    x: {dtype: float32, shape: [n]}
    y: {dtype: float32, shape: [n], output: true}
    rows: {dtype: int32, value: n}
    stored: {dtype: int32}
  reference: functions.py:sparse_product
space: {WRONG: [0, 1]}
search: {strategy: grid}
