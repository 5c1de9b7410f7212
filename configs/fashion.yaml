# A classifier for Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT licence). See docs/models.md.
#   apt-get install dataset-fashion-mnist
#   tunewright run fashion.yaml --out runs/fashion
#   tunewright export runs/fashion --format model --to fashion.keras
trainable: classifier

settings:
  data: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz  # the labels lie beside it
  holdout: 0.1                    # 6,000 training images choose the winner; the test images play no part
  hidden_layers: [384, 128]
  batch_norm: true
  batch_size: 256
  epochs: 20
  learning_rate_schedule: cosine  # falls to nearly 0 by the last epoch

space:
  learning_rate: [0.002, 0.005]
  dropout: [0.15, 0.3]

objective: {maximize: accuracy}
search: {strategy: grid, seed: 1}
