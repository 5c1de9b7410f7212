"""The functions of timeit_json.yaml. Only `parse` is timed."""

import importlib
import json
import random


def make_document(config):
    records = [
        {"id": number, "name": f"item {number}", "position": [random.Random(number).random()] * 3}
        for number in range(config["records"])
    ]
    try:
        parser = importlib.import_module(config["parser"])
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}; pip install 'tunewright[examples]'") from None
    text = json.dumps(records)
    assert parser.loads(text) == records, "the parser changes the data"
    return parser.loads, text


def parse(prepared):
    loads, text = prepared
    return loads(text)
