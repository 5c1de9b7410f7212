trainable: kernel
settings:
  source: sum.cl
  name: total
  sizes: {n: 500}
  options: [-cl-mad-enable, "-DLANES={GROUP}"]
  defines: {N: n}
  arguments:
    x: {dtype: float32, shape: [n]}
    partial: {dtype: float32, shape: [GROUPS], workspace: true}
    tile: {dtype: float32, shape: [GROUP], local: true}
    total: {dtype: float32, shape: [1], output: true}
    count: {dtype: int32, value: GROUPS}
  launches:
    - {entry: first, global_size: [GROUPS * GROUP], local_size: [GROUP], arguments: [x, partial, tile]}
    - {entry: second, global_size: [1], local_size: [1], arguments: [partial, total, count]}
  verify: functions.py:is_the_sum
space: {WRONG: [0, 1], GROUP: [8], GROUPS: [3]}
search: {strategy: grid}
