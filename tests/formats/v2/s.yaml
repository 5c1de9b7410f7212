trainable: train.py:train
space:
  ngrams: [!tuple [1, 2], !range [1, 2]]
  weights: [{1: 0}, {1: 2}]
objective: {minimize: loss}
search: {strategy: grid, budget: 2, finalists: 2, repeats: 2}
