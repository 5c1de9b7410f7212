trainable: kernel
settings:
  source: [scan_step.cu, scan.cu]
  sizes: {n: 32}
  options: -std=c++14 --maxrregcount={4 * BLOCK}
  defines: {N: n}
  arguments:
    x: {dtype: int32, shape: [n], range: [1, 9]}
    y: {dtype: int32, shape: [n], output: true}
    tile: {dtype: int32, shape: [BLOCK], local: true}
  launches:
    - {entry: within, global_size: n, local_size: BLOCK}
    - {entry: across, global_size: n, local_size: BLOCK, arguments: [y]}
  reference: functions.py:running_sums
space: {WRONG: [0, 1], BLOCK: [8]}
search: {strategy: grid}
