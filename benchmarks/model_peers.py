"""Optuna's GPSampler and TPE, and SMAC, each at its defaults, for model_quality.py."""

import math
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

from tunewright.core.space import Space

PEERS = ("optuna_gp", "optuna_tpe", "smac")


def release(peer):
    return version(peer.partition("_")[0])


def search(peer, task, seed, budget):
    """The losses of its trials in order; None for a failure."""
    losses = []

    def evaluate(params):
        losses.append(task.loss(params))
        return math.inf if losses[-1] is None else losses[-1]

    with warnings.catch_warnings(action="ignore"):
        if peer == "smac":
            _run_smac(task.space, evaluate, seed, budget)
        else:
            _run_optuna(peer, task.space, evaluate, seed, budget)
    return losses[:budget]


def _range(spec):
    """Whether it has whole numbers, its ends, and whether its scale is logarithmic."""
    ends = spec.get("int") or spec.get("uniform") or spec["log"]
    return "int" in spec, ends, bool(spec.get("log"))


def _run_optuna(peer, space, evaluate, seed, budget):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ours = Space(space)
    conditions = dict(zip(ours.names, ours.conditions, strict=True))

    def objective(trial):
        params = {}
        for name, spec in space.items():
            if conditions[name] and not conditions[name].expression(params):
                continue
            if "choices" in spec:
                params[name] = trial.suggest_categorical(name, spec["choices"])
            else:
                whole, ends, log = _range(spec)
                params[name] = (trial.suggest_int if whole else trial.suggest_float)(name, *ends, log=log)
        return evaluate(params)

    sampler = optuna.samplers.GPSampler if peer == "optuna_gp" else optuna.samplers.TPESampler
    optuna.create_study(sampler=sampler(seed=seed)).optimize(objective, n_trials=budget)


def _run_smac(space, evaluate, seed, budget):
    from ConfigSpace import Categorical, ConfigurationSpace, Float, InCondition, Integer
    from smac import HyperparameterOptimizationFacade, Scenario

    theirs, ours = ConfigurationSpace(seed=seed), Space(space)
    for name, spec in space.items():
        if "choices" in spec:
            theirs.add(Categorical(name, spec["choices"]))
        else:
            whole, ends, log = _range(spec)
            theirs.add((Integer if whole else Float)(name, tuple(ends), log=log))
    for name, condition in zip(ours.names, ours.conditions, strict=True):
        if condition:
            (parent,) = condition.expression.names
            values = [value for value in space[parent]["choices"] if condition.expression({parent: value})]
            theirs.add(InCondition(theirs[name], theirs[parent], values))

    def objective(config, seed=0):
        return evaluate({name: getattr(value, "item", lambda v=value: v)() for name, value in config.items()})

    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            theirs, output_directory=Path(folder), deterministic=True, n_trials=budget, seed=seed
        )
        HyperparameterOptimizationFacade(scenario, objective, logging_level=False).optimize()
