"""Groups under `space`, and a list of starting points."""

import pytest

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.nesting import configuration

SPACE = {
    "opt": {
        "name": ["adam", "sgd"],
        "Step": [1, 2],
        "sgd": {
            "when": "opt.name == 'sgd'",
            "beta": [0.5, 0.9],
            "log": {"int": [1, 3], "when": "opt.Step > 1"},
        },
    }
}
ADAM = {"opt.name": "adam", "opt.Step": 1}


def plan(overrides=None, **document):
    return Search.load({"space": SPACE, **document}, overrides, ask_and_tell=True).plan(None, None)


def test_conditions_and_constraints_reach_into_groups():
    assert plan().size == 2 + 2 + 2 * 3
    assert plan(constraints=["opt.sgd.beta < 0.9"]).size == 2 + 1 + 3


def test_set_changes_a_member_in_place():
    assert plan({"space.opt.name": ["adam"]}).size == 2
    assert plan({"space.opt.sgd.log.INT": [1, 5]}).size == 2 + 2 + 2 * 5
    assert plan({"space.opt.sgd.when": "opt.Step == 0", "space.opt.new": {"Int": [1, 3]}}).size == 4 * 3
    nested = {"start": {"opt": {"name": "adam", "Step": 2}}}
    assert plan({"search.start.opt.Step": 1}, search=nested).starts == [ADAM]


def test_starts_are_a_list_in_either_form(caplog):
    starts = [{"opt": {"name": "adam", "Step": 2}}, ADAM, ADAM]
    assert plan(search={"start": starts, "budget": 1}).starts[:2] == [ADAM | {"opt.Step": 2}, ADAM]
    assert "search.start.2: has no effect" in caplog.text
    assert "the budget is 1" in caplog.text
    with pytest.raises(InputError, match=r"search\.start\.1.*outside the space"):
        plan(search={"start": [ADAM, ADAM | {"opt.Step": 3}]})


@pytest.mark.parametrize(
    "entry",
    [
        {"lgo": [0.1, 1]},
        {"choises": ["a"]},
        {"range": [1, 5]},
        {"values": [1, 2, 3]},
        {"min": 0, "max": 1},
        {"unifrom": [0, 1], "when": "1 < 2"},
        {"int": [1, 9], "stpe": 2},
        {"whole": [1, 9], "step": 2},
    ],
)
def test_a_misspelt_entry_is_no_group(entry):
    with pytest.raises(InputError, match=r"space\.opt\.rate: unknown key"):
        plan(space={"opt": {"rate": entry}})


@pytest.mark.parametrize("group", [{"beta": [0.9, 0.99]}, {"init": ["he", "glorot"]}, {"loss": ["l1", "l2"]}])
def test_one_list_of_choices_is_a_group(group):
    assert plan(space={"opt": group}).space.names == [f"opt.{name}" for name in group]


def test_a_name_given_twice_is_refused():
    with pytest.raises(InputError, match=r"opt\.name: is given twice"):
        plan(space=SPACE | {"opt.name": ["adam"]})


def test_a_function_gets_a_group_as_a_dict():
    config = configuration({"opt": {"eps": 1}}, {"opt.sgd.beta": 0.5, "x": 2}, ["opt", "absent"])
    assert config == {"opt": {"eps": 1, "sgd": {"beta": 0.5}}, "absent": {}, "x": 2}
    assert config["opt.sgd.beta"] == 0.5


def test_what_has_no_effect_in_a_study_is_named(caplog):
    plan(search={"repeats": 3}, objective={"at": "best"})
    assert "search.repeats: has no effect" in caplog.text
    assert "objective.at: has no effect" in caplog.text
