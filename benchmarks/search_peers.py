"""Optuna's TPE and Kernel Tuner's strategies, each at its defaults, for search_quality.py."""

import math
import random
from collections import defaultdict
from functools import cache
from importlib.metadata import version

import numpy as np
import optuna
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.runners.simulation import SimulationRunner
from kernel_tuner.searchspace import Searchspace, supported_neighbor_methods

TPE = "optuna_tpe"
KT_GENETIC = "kt_genetic_algorithm"
PEERS = (TPE, KT_GENETIC, "kt_adaptive_tabu_greywolf")
# TPE can repeat itself for ever. After this many free proposals in a row it is given an unseen row.
FREE_PROPOSALS = 10

optuna.logging.set_verbosity(optuna.logging.ERROR)


def release(peer):
    return version("optuna" if peer == TPE else "kernel-tuner")


def releases():
    return f"Optuna {release(TPE)}, Kernel Tuner {release(KT_GENETIC)}"


class Table:
    """A recorded space as the peers take it: each row a tuple of values."""

    def __init__(self, recorded):
        self.names = list(recorded.params[0])
        rows = (tuple(params[name] for name in self.names) for params in recorded.params)
        self.values = dict(zip(rows, recorded.values, strict=True))
        columns = zip(*self.values, strict=True)
        self.choices = {name: sorted(set(column)) for name, column in zip(self.names, columns, strict=True)}
        self.optimum = min(value for value in recorded.values if value is not None)


class Bill:
    """The distinct rows evaluated. A failure costs one; a repeat or an absent row costs nothing."""

    def __init__(self, table, budget):
        self._table, self._budget = table, min(budget, len(table.values))
        self.paid = {}
        self.done = False

    def evaluate(self, row):
        value = self._table.values.get(row)
        if row in self._table.values and row not in self.paid:
            self.paid[row] = value
            # Nothing after the optimum can change the curve.
            self.done = len(self.paid) == self._budget or value == self._table.optimum
        return value


def search_table(peer, table, seed, budget):
    """The values of the distinct rows that `peer` evaluates, in order; None for a failure."""
    bill = Bill(table, budget)
    if peer == TPE:
        _run_tpe(table, bill, seed)
    else:
        _run_kernel_tuner(peer.removeprefix("kt_"), table, bill, seed, budget)
    return list(bill.paid.values())


def _study(seed):
    return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))


def _run_tpe(table, bill, seed):
    study, rng = _study(seed), random.Random(seed)
    indices = {
        name: optuna.distributions.CategoricalDistribution([0, 1])
        if len(choices) == 2
        else optuna.distributions.IntDistribution(0, len(choices) - 1)
        for name, choices in table.choices.items()
    }
    rows = list(table.values)
    free = 0
    while not bill.done:
        if free >= FREE_PROPOSALS:
            while (row := rng.choice(rows)) in bill.paid:
                pass
            study.enqueue_trial(
                {name: table.choices[name].index(value) for name, value in zip(table.names, row, strict=True)}
            )
        trial = study.ask(indices)
        paid, chosen = len(bill.paid), trial.params
        value = bill.evaluate(tuple(table.choices[name][chosen[name]] for name in table.names))
        study.tell(trial, math.inf if value is None else value)
        free = free + 1 if len(bill.paid) == paid else 0


class _BilledCache:
    """What Kernel Tuner's simulation runner reads its results from."""

    def __init__(self, rows, bill):
        self._rows, self._bill = rows, bill

    def __contains__(self, key):
        return key in self._rows

    def __getitem__(self, key):
        if self._bill.done:
            raise util.StopCriterionReached("the budget is spent or the optimum found")
        value = self._bill.evaluate(self._rows[key])
        return {"__error__": util.RuntimeFailedConfig()} if value is None else {"time": value}


@cache
def _searchspace(table):
    rows = {",".join(map(str, row)): row for row in table.values}
    configurations = {key: dict(zip(table.names, row, strict=True)) for key, row in rows.items()}
    recorded = {"tune_params": table.choices, "cache": configurations}
    return Searchspace(None, None, None, from_cache=recorded), rows


def _run_kernel_tuner(strategy, table, bill, seed, budget):
    space, rows = _searchspace(table)
    # Strategies draw from these caches and use them up, so one run would steer the next.
    space._Searchspace__neighbor_cache = {method: {} for method in supported_neighbor_methods}
    space._Searchspace__neighbor_partial_cache = {
        method: defaultdict(list) for method in supported_neighbor_methods
    }
    random.seed(seed)
    np.random.seed(seed)
    options = Options(
        tune_params=table.choices,
        restrictions=[lambda params: tuple(params.values()) in table.values],
        objective=["time"],
        objective_higher_is_better=[False],
        strategy_options=Options(max_fevals=budget),
        budget=util.TuningBudget(max_fevals=budget),
        cache=_BilledCache(rows, bill),
        metrics=None,
        verbose=False,
    )
    runner = SimulationRunner(None, Options(kernel_name="recorded"), Options(quiet=True), 1, None)
    strategy_map[strategy].tune(space, runner, options)
