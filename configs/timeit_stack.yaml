# tf.stack, tf.concat or tf.convert_to_tensor? See docs/search-file.md.
#   tunewright run timeit_stack.yaml --out runs/stack
trainable: timeit
settings:
  function: timeit_stack.py:join       # timed; it gets what `setup` returns
  setup: timeit_stack.py:make_rows     # not timed; it gets the settings and parameters
  warmup: 5
  repeats: 50
  rows: 500
  columns: 256
space:
  method: [stack, concat, convert_to_tensor]
search: {strategy: grid}
resources: {workers: 1, gpus: 0}       # one trial at a time, so that none disturbs another
