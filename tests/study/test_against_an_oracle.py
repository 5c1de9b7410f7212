"""Whole searches over random spaces, rules, names, values and interruptions, against brute force."""

import itertools
import json
import operator
from fractions import Fraction
from pathlib import Path
from random import Random

import pytest
import yaml

import tunewright

NAMES = ["a", "rate", "model.width", "opt/beta", "drop out", "größe", "class", "x-1", "value", "number"]
METRICS = ["loss", "eval/loss", "val.acc", "top-1", "GFLOP/s"]
ODD_VALUES = [
    *(None, True, 1, 1.0, "1", "no", "1e3", "", "=a", [1, 2], (1, 2), range(1, 3), ((),), []),
    *({0: 1}, {"0": 1}, {"a": (1, [2])}, {1.5: range(0)}, ["tuple", 1]),
]
COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">=": operator.ge}


def numbers(rng):
    """An entry, and its values as on paper."""
    count, step = rng.randint(2, 4), Fraction(rng.choice([1, 1, 3, 7]), rng.choice([1, 10, 100]))
    values = [step * index for index in range(count)]
    if step.denominator == 1:
        return {"int": (0, int(values[-1])), "step": int(step)}, list(map(int, values))
    return {"uniform": [0, float(values[-1])], "step": float(step)}, values


def rule(rng, domains, depth=1):
    """Its text, and a function that gives True, False or, where a parameter is absent, None."""
    if depth and rng.random() < 0.5:
        (left, first), (right, second) = rule(rng, domains, 0), rule(rng, domains, 0)
        word, decisive = rng.choice([("or", True), ("and", False)])

        def vote(params):
            votes = first(params), second(params)
            return decisive if decisive in votes else None if None in votes else not decisive

        return f"{left} {word} {right}", vote
    names, symbol = rng.choices(list(domains), k=2), rng.choice(list(COMPARISONS))
    bound = sum(rng.choice(domains[name]) for name in names)

    def compare(params):
        known = all(name in params for name in names)
        return COMPARISONS[symbol](sum(params[name] for name in names), bound) if known else None

    return f"`{names[0]}` + `{names[1]}` {symbol} {float(bound)}", compare


def text(params):
    """Tells every type from every other."""
    return repr(sorted((name, float(v) if isinstance(v, Fraction) else v) for name, v in params.items()))


class Case:
    def __init__(self, seed):
        self.rng = rng = Random(seed)
        *numeric, odd = rng.sample(NAMES, rng.randint(2, 4))
        space, domains, conditions = {}, {}, {}
        for name in numeric:
            space[name], values = numbers(rng)
            if domains and rng.random() < 0.5:
                space[name]["when"], conditions[name] = rule(rng, domains)
            domains[name] = values
        constraints = [rule(rng, domains) for _ in range(rng.randint(0, 2))]
        required, meets = rule(rng, domains)
        space[odd] = domains[odd] = rng.sample(ODD_VALUES, 3)
        self.valid = {}
        for values in itertools.product(*domains.values()):
            params = {}
            for name, value in zip(domains, values, strict=True):
                if name not in conditions or conditions[name](params):
                    params[name] = value
            if all(holds(params) is not False for _, holds in constraints):
                self.valid[text(params)] = meets(params) is not False
        self.scores = {key: None if rng.random() < 0.1 else rng.random() for key in self.valid}
        self.metric, direction = rng.choice(METRICS), rng.choice(["minimize", "maximize"])
        eligible = [key for key, meets in self.valid.items() if meets and self.scores[key] is not None]
        self.best = (min if direction == "minimize" else max)(eligible, key=self.scores.get, default=None)
        strategy = "guided" if len(self.valid) <= 12 else rng.choice(["grid", "random", "genetic"])
        self.search = {
            "space": space,
            "constraints": [written for written, _ in constraints],
            "require": [required],
            "objective": {direction: self.metric},
            "search": {"strategy": strategy, "budget": 1000, "seed": seed},
        }

    def check(self, run):
        assert sorted(text(trial.params) for trial in run.trials) == sorted(self.valid)
        assert [trial.number for trial in run.trials] == list(range(len(self.valid)))
        for trial in run.trials:
            assert trial.ok == (self.scores[text(trial.params)] is not None), trial
        if self.best is None:
            with pytest.raises(tunewright.TunewrightError, match="no trial"):
                _ = run.best
        else:
            assert text(run.best.params) == self.best


def result(metric, score):
    outer, slash, inner = metric.partition("/")
    return {outer: {inner: score}} if slash and outer == "eval" else {metric: score}


@pytest.mark.parametrize("seed", range(25))
def test_a_study_that_is_closed_at_random_tries_all_that_is_valid_once(project, seed):
    case = Case(seed)
    if not case.valid:
        with pytest.raises(tunewright.InputError, match="constraint"):
            tunewright.Study(case.search, "out")
        return
    rng, is_over = case.rng, False
    while not is_over:
        with tunewright.Study(case.search, "out") as study:
            out = []
            for _ in range(rng.randint(1, 80)):
                if (len(out) < 2 or rng.random() < 0.4) and (trial := study.ask()):
                    out.append(trial)
                elif out:
                    trial = out.pop(rng.randrange(len(out)))
                    study.tell(trial, result(case.metric, case.scores[text(trial.params)]))
                else:
                    is_over = True
                    break
    case.check(study.run)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [103])
def test_workers_get_the_same_values_before_and_after_a_resume_and_all_can_be_exported(project, seed):
    case = Case(seed)
    scores, metrics = case.scores, {key: result(case.metric, score) for key, score in case.scores.items()}

    def function(config):
        return metrics[repr(sorted(config.items()))]

    search = case.search | {"trainable": function, "resources": {"workers": 2, "cpus": 0.5}}
    tunewright.search(search, "out", overrides={"search.budget": len(scores) // 2}, executor="local")
    run = tunewright.resume("out", overrides={"search.budget": 1000}, trainable=function)
    case.check(run)
    shown = json.loads(json.dumps(run.best.params, default=list))
    assert project.json("best", "out")["params"] == shown
    for name in ("json", "yaml", "csv", "t4", "tensorboard"):
        run.export(name, f"best.{name}")
    assert json.loads(json.dumps(yaml.safe_load(Path("best.yaml").read_text())["params"])) == shown
    run.report("report.html")


def test_a_tuple_is_a_list_to_a_rule_and_to_a_table(project):
    project.write("earlier.csv", 'n,value\n"[1, 3]",1\n"[1, 1]",2\n')
    project.write(
        "s.yaml",
        """
        space: {n: [!tuple [1, 1], !tuple [1, 2], !range [1, 4, 2], !tuple [2, 2]]}
        constraints: ["n != [1, 2]", "n not in [(2, 2)]"]
        search: {prior: [earlier.csv]}
        """,
    )
    with tunewright.Study("s.yaml", "out") as study:
        assert [trial.params["n"] for trial in iter(study.ask, None)] == [range(1, 4, 2), (1, 1)]
