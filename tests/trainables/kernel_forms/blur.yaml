trainable: kernel
settings:
  source: blur.cl
  entry: blur
  sizes: {height: 3, width: 5}
  global_size: [width, height]
  local_size: [1, 1]
  arguments:
    picture: {dtype: uchar4, shape: [height, width], image: normalized}
    edges: {sampler: {address: clamp_to_edge}}
    weights: {dtype: float32, shape: [2], constant: true}
    blurred: {dtype: float4, shape: [height, width], image: true, output: true}
  reference: functions.py:blurred
space: {WRONG: [0, 1]}
search: {strategy: grid}
