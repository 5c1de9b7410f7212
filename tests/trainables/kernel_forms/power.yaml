trainable: kernel
settings:
  source: functions.py:power_kernel
  entry: power
  sizes: {n: 16}
  global_size: n
  local_size: 4
  arguments:
    x: {dtype: float32, shape: [n], fill: random, output: true}
  reference: functions.py:cubes
space: {WRONG: [0, 1]}
search: {strategy: grid}
