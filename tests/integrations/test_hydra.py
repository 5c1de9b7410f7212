"""`args: hydra` against Hydra itself."""

import json
import sys
from random import Random

import pytest

import tunewright
from tunewright_trainables.command.arguments import hydra_value

hydra = pytest.importorskip("hydra")

SCRIPT = """
import json
import hydra
from omegaconf import OmegaConf

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    print(json.dumps({"loss": config.model.width, "seen": OmegaConf.to_container(config, resolve=True)}))

main()
"""


def test_any_value_arrives_as_it_is():
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    rng, parser = Random(0), OverridesParser.create()
    parts = [*"\\'\" ,:=[](){}$#*-é1a\n", "${", "${a}", "null", "True", "1e3", "inf"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(5))) for _ in range(600)]
    for value in [*texts, None, True, -1e-07, 1e22, [], texts[:9], {"a b": {"c": [1, None, "x,y"]}}]:
        parsed = parser.parse_override(f"x={hydra_value(value)}").value()
        arrived = OmegaConf.to_container(OmegaConf.create({"x": parsed}), resolve=True)["x"]
        assert json.dumps(arrived) == json.dumps(value)


def test_a_hydra_script_is_tuned_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/config.yaml").write_text("defaults: [{model: big}, _self_]\ndata: {name: x, cut: 1}")
    (tmp_path / "conf/model/big.yaml").write_text("width: 9")
    (tmp_path / "conf/model/small.yaml").write_text("width: 2")
    (tmp_path / "train.py").write_text(SCRIPT)
    search = {
        "trainable": "command",
        "settings": {"run": [sys.executable, "train.py"], "args": "hydra", "data": {"name": "a, ${b}"}},
        "space": {"model": ["big", "small"], "data.cut": [None]},
        "objective": {"minimize": "loss"},
    }
    best = tunewright.search(search, "run", executor="local", progress=False).best
    assert best.metrics["seen"] == {"model": {"width": 2}, "data": {"name": "a, ${b}", "cut": None}}
    assert (best.dir / ".hydra/config.yaml").is_file()
    (tmp_path / "conf/model/small.yaml").write_text("width: 3")
    with pytest.raises(tunewright.InputError, match=r"small\.yaml changed"):
        tunewright.resume("run")
