"""A trainable of a user's, with data, a neighbour, a space of its own and epochs."""

from bisection_steps import halvings

import tunewright
from tunewright.core.trainable import SpaceSpec


class Bisection(tunewright.Trainable):
    objective = {"minimize": "error"}  # noqa: RUF012

    def __init__(self, settings, folder):
        self.target = folder / settings["target"]

    def files(self):
        return [self.target]

    def default_space(self):
        return SpaceSpec({"steps": [1, 2, 3]})

    def open(self, placement):
        return Halving(float(placement.path(self.target).read_text()))


class Halving(tunewright.Evaluator):
    def __init__(self, target):
        self.target = target

    def evaluate(self, job):
        for guess in halvings(self.target, job.params["steps"]):
            yield {"error": abs(guess - self.target)}
