# Which JSON parser is fastest? See docs/search-file.md. orjson and ujson come with the `examples` extra.
#   tunewright run timeit_json.yaml --out runs/json
trainable: timeit
settings:
  function: timeit_json.py:parse       # timed; it gets what `setup` returns
  setup: timeit_json.py:make_document  # not timed; it gets the settings and parameters
  warmup: 3
  repeats: 30
  records: 10000
space:
  parser: [json, orjson, ujson]
search: {strategy: grid}
resources: {workers: 1, gpus: 0}       # one trial at a time, so that none disturbs another
