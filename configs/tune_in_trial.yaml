# Your own function tunes and times a kernel in each trial. See docs/models.md.
#   tunewright run tune_in_trial.yaml --out runs/tune_in_trial
trainable: tune_in_trial.py:score
settings: {rows: 256}
space:
  width: [64, 256, 1024]
  alpha: [1, 100]
objective: {maximize: accuracy, minimize: layer_ms}
search: {strategy: grid}
resources: {workers: 1}  # on a CPU, another trial's training would slow the kernel being timed
