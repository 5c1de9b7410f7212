"""An ordinary script, which knows nothing of Tunewright. It prints a JSON line after each epoch."""

import argparse
import json

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=0.1)
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()

weight, velocity = 1.0, 0.0
for epoch in range(options.epochs):
    velocity = options.momentum * velocity - options.rate * 2 * weight
    weight += velocity
    print(json.dumps({"epoch": epoch, "loss": weight**2}))
