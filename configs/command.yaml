# Tunes a script as it is: each trial runs `python command.py --rate=... --momentum=... --epochs=20`.
trainable: command
settings: {run: [python, command.py], args: flags, epochs: 20}
space:
  rate: {log: [0.001, 1]}
  momentum: {uniform: [0, 0.95]}
objective: {minimize: loss}
search: {budget: 20, early_stopping: {grace_epochs: 3}}
