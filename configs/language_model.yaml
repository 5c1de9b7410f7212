# A recurrent language model of OpenCL source. See docs/models.md.
#   tunewright run language_model.yaml --out runs/language_model
#   tunewright export runs/language_model --format model --to opencl.zip
trainable: language_model

settings:
  # corpus: my_kernels   # your own folder, or a file from `tunewright corpus`;
                         # without it, the kernels of the gputools package
  holdout: 0.2           # the share of files that is scored and never trained on
  epochs: 16
  layer_size: 128
  learning_rate: 0.01
  learning_rate_decay: 0.05   # 5% less after each epoch
  samples: 16            # kernels drawn after the last epoch, and compiled

space:
  cell: [lstm, gru, rnn]
  vocabulary: [char, greedy]

objective: {minimize: bits_per_character}
search: {strategy: grid, seed: 1}
