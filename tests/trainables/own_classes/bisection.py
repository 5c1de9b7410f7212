"""A trainable of a user's, with data, a neighbour, a space of its own and epochs."""

from bisection_steps import halvings

import tunewright
from tunewright_kernels import TuningSpace


class Bisection(tunewright.Trainable):
    objective = {"minimize": "error"}  # noqa: RUF012
    model_suffix = ".txt"

    def __init__(self, settings, folder):
        self.target = folder / settings["target"]

    def files(self):
        return [self.target]

    def default_space(self):
        return TuningSpace({"steps": [1, 2, 3]})

    def open(self, placement):
        return Halving(float(placement.path(self.target).read_text()))

    def write_model(self, params, seed, path, placement):
        path.write_text(f"{params['steps']} steps")


class Halving(tunewright.Evaluator):
    def __init__(self, target):
        self.target = target

    def evaluate(self, job):
        for guess in halvings(self.target, job.params["steps"]):
            yield {"error": abs(guess - self.target)}
