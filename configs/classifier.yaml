# A grid over a Keras classifier, each point scored by cross-validation. See docs/models.md.
#   tunewright run classifier.yaml --out runs/classifier
trainable: classifier

settings:                # the same in every trial, unless `space` names it too
  # data: flowers.csv    # your own CSV or NPZ; without it, scikit-learn's 1,797 digits
  # label: species       # the column to predict; without it, the last
  folds: 5
  epochs: 20
  batch_size: 32
  optimizer: adam

space:                   # 2 x 2 x 2 points
  hidden_layers: [[64], [128, 64]]  # one layer of 64 units, or two of 128 and 64
  learning_rate: [0.001, 0.01]
  dropout: [0.0, 0.2]

objective: {maximize: accuracy}     # the mean over the folds
search: {strategy: grid, seed: 1}
