# Your own function: tunewright run function.yaml
trainable: function.py:rosenbrock
settings: {steepness: 100}
space:
  x: {uniform: [-2, 2], step: 0.05}
  y: {uniform: [-1, 3], step: 0.05}
constraints: [x * x + y * y <= 4]
objective: {minimize: height}
search: {budget: 100, seed: 1}
trial: {timeout: 10}
