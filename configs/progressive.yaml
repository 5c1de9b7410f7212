# Which schedule of precisions trains a dense network best? See docs/models.md.
#   tunewright run progressive.yaml --out runs/progressive
trainable: progressive

settings:
  # data: flowers.csv    # your own CSV or NPZ; without it, scikit-learn's 1,797 digits
  # task: autoencoder    # rebuilds the features; then minimise `loss`
  folds: 3
  hidden_layers: [64]
  learning_rate: 0.01

space:                   # 4 x 2 x 2 points
  precisions:
    - [float16, float32]
    - [bfloat16, float32]
    - [float32, float64]
    - [float32, bfloat16]
  epochs: [6, [10, 2]]   # 6 in each precision, or 10 in the first and 2 in the second
  optimizer: [adam, nest_mom]

objective: {minimize: loss}
search: {strategy: grid, seed: 1}
