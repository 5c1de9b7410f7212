# One search over a dense classifier and the GEMM tiling that serves it. See docs/models.md.
#   tunewright run joint.yaml --out runs/joint
#   tunewright export runs/joint --format model --to digits.keras
trainable: joint

settings:
  # data: flowers.csv    # your own CSV or NPZ; without it, scikit-learn's 1,797 digits
  folds: 3
  epochs: 12
  inference_batch: 256   # the rows of one timed call

space:                   # the tiling's parameters are added, to suit the worker's device
  hidden_layers: [[16], [64], [256], [256, 128], [512, 512]]
  learning_rate: [0.001, 0.003]

objective: {maximize: accuracy, minimize: latency_ms}  # `tunewright best DIR --front` lists the front
require: [latency_ms <= 1]
search: {budget: 30, seed: 1}
