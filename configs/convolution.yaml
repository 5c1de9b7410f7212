# Your own kernel: tunewright run convolution.yaml
trainable: kernel
settings:
  source: convolution.cl
  entry: convolve
  sizes: {height: 1024, width: 1024}
  global_size: [width / WIDTH, height / ROWS]
  local_size: [GROUP_X, GROUP_Y]
  arguments:
    image: {dtype: float32, shape: [height + 8, width + 8], fill: random}
    weights: {dtype: float32, shape: [9, 9], fill: random}
    result: {dtype: float32, shape: [height, width], output: true}
    height: {dtype: int32, value: height}
    width: {dtype: int32, value: width}
  reference: convolution.py:expected
  flops: 2 * 81 * height * width
space:
  GROUP_X: [1, 4, 16, 64]
  GROUP_Y: [1, 4, 16]
  ROWS: {pow2: [1, 8]}
  WIDTH: [1, 4, 8, 16]
  UNROLL: [1, 9]
constraints: [GROUP_X * GROUP_Y <= 256, height % ROWS == 0, width % WIDTH == 0]
search: {budget: 50}
