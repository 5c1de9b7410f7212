trainable: kernel
settings:
  source: histogram.cl
  entry: histogram
  sizes: {n: 256}
  global_size: n
  local_size: 16
  arguments:
    pixels: {dtype: uchar2, shape: [n], range: [0, 256]}
    bins: {dtype: uint, shape: [8], fill: zeros, output: true}
  reference: functions.py:counts
space: {WRONG: [0, 1]}
search: {strategy: grid}
