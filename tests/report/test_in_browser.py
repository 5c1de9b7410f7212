"""The page in headless Chromium. The `visit` fixture also fails a test on any error or outside request."""

import math

import pytest
import yaml

import tunewright
from tunewright.formats.yaml import parse_document
from tunewright.report import page as page_module
from tunewright.report.allowance import Allowance

pytestmark = pytest.mark.slow

MARKUP = '</script></title></pre><img src=x onerror="window.injected=1">\'{{ 7*7 }}'


def column(page, name):
    at = page.locator(".trials:visible th").all_text_contents().index(name)
    return page.locator(f".trials:visible td:nth-child({at + 1})").all_text_contents()


def copied(page, within):
    page.click(f"{within} [data-copy]")
    page.wait_for_selector(f"{within} :text('Copied')")
    return page.evaluate("navigator.clipboard.readText()")


def overflows_when_narrow(page):
    page.set_viewport_size({"width": 375, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") > 375


def test_a_real_search_shows_its_best_its_default_and_its_failures(project, show):
    project.write(
        "model.py",
        """
        def train(config):
            if config["width"] == 64:
                print("asking for too much")
                raise MemoryError(f"{config['depth']} GB")
            for epoch in (1, 2, 3):
                yield {"loss": 8 / config["width"] / config["depth"] + 3 - epoch, "size": config["width"]}
        """,
    )
    project.write(
        "search.yaml",
        """
        trainable: model.py:train
        space: {width: {pow2: [1, 64]}, depth: {int: [1, 4]}}
        objective: {minimize: [loss, size]}
        search: {strategy: grid, start: {width: 2, depth: 1}}
        """,
    )
    project.run("search.yaml")
    page = show(tunewright.Run("out"))
    assert page.locator("section > h2").all_text_contents() == [
        *("Best configuration", "Best so far", "Pareto front", "Importance", "Effects"),
        *("Learning curves", "Failures", "Timeline", "Trials"),
    ]
    assert yaml.safe_load(copied(page, ".best-section")) == project.json("best", "out")["params"]
    assert " ".join(page.inner_text(".gain").split()).endswith("lower than the default, at 4")
    page.click(".cause summary")
    assert "asking for too much" in page.inner_text(".cause[open]")
    assert not overflows_when_narrow(page)
    page.click(".history-section circle.best")
    assert yaml.safe_load(copied(page, "dialog")) == {"width": 32, "depth": 4}

    def brightness(style):
        colour = page.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, colour.strip("rgb()").split(",")))

    assert brightness("color") < 200 < 600 < brightness("backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 200 < 600 < brightness("color")


def test_the_table_sorts_filters_and_pages(recorded, trial, show):
    trials = [trial(n, {"size": n * 5, "kind": "even" if n % 2 == 0 else "odd"}, 30.0 - n) for n in range(19)]
    trials += [trial(n, {"kind": [1, 2]}, error="Out of memory") for n in range(19, 25)]
    page = show(recorded(trials))
    assert column(page, "trial")[:2] == ["18", "17"]
    assert page.inner_text(".trials output").endswith("20 of 25")
    page.get_by_label("Next page").click()
    assert column(page, "trial") == ["20", "21", "22", "23", "24"]

    page.get_by_title("Sort by size").click()
    assert column(page, "size") == [*(str(n * 5) for n in range(19)), ""]
    page.get_by_title("Sort by size").click()
    assert column(page, "size") == [*(str(n * 5) for n in range(18, -1, -1)), ""]

    for query, numbers in {
        "size >= 70 kind=even": [18, 16, 14],
        "kind!=odd loss>27": [2, 0],
        "MEMORY trial<21": [19, 20],
        "kind=[1,2] trial=24": [24],
        "nothing": [],
    }.items():
        page.get_by_label("Filter the trials").fill(query)
        assert column(page, "trial") == list(map(str, numbers)), query


def test_the_filter_takes_names_and_values_as_shown(recorded, trial, show):
    configs = [
        {"rank": 2, "status": "on", "pas é<1>": "two words", "layers": [128, 64], "c": 1, "C": 2},
        {"rank": 1, "status": "ok", "pas é<1>": "two", "layers": [128], "c": 2, "C": 1},
    ]
    page = show(recorded([trial(n, params, 1.0 + n) for n, params in enumerate(configs)]))
    for query, numbers in {
        "rank=1": [0],
        "params.rank=1": [1],
        "status!=ok": [],
        "params.status!=ok": [0],
        "PAS É<1> = two words loss<5": [0],
        "pas é<1>=two loss<5": [1],
        "layers=[128, 64]": [0],
        "layers!=[1, 2]": [0, 1],
        "c=1": [0],
        "C=1": [1],
    }.items():
        page.get_by_label("Filter the trials").fill(query)
        assert column(page, "trial") == list(map(str, numbers)), query


def test_names_values_and_logs_stay_text_and_copy_exactly(recorded, trial, show):
    params = {
        MARKUP: MARKUP,
        "__proto__": "constructor",
        "rate": 1e-5,
        "exact": 0.1 + 0.2,
        "words": ["no", "1e-5", "", " two\r\nlines ", "null", "é\u2028😀", "a\x85b", "x" * 300],
        "others": [None, True, {"a": 1}, math.inf, 2**70],
    }
    trials = [
        trial(0, params, metrics={MARKUP: 1.0, "__proto__": math.nan}, log=MARKUP, worker=MARKUP),
        trial(1, dict.fromkeys(params, 2), metrics={MARKUP: 2.0}),
        trial(2, params, error=MARKUP, log=f"\x1b[31m{MARKUP}"),
    ]
    runs = [recorded(trials, name=MARKUP, objective={"minimize": MARKUP}) for _ in range(2)]
    page = show(*runs)
    text = copied(page, "#run0 .best-section")
    assert yaml.safe_load(text) == parse_document(text) == params
    assert column(page, "params.__proto__") == ["constructor", "2", "constructor"]
    assert page.title().startswith(MARKUP)
    assert page.text_content("#run0 .cause pre") == MARKUP
    assert not overflows_when_narrow(page)
    page.click("#run0 .trials tbody tr")
    assert page.text_content("dialog .log pre") == MARKUP
    assert page.locator("img").count() == 0 and page.evaluate("window.injected") is None


def test_runs_are_compared_and_each_has_its_tab(recorded, trial, campaign, show):
    slow, quick = (recorded([trial(0, {"x": 1}, 9.0), trial(1, {"x": 2}, loss)]) for loss in (5.0, 4.0))
    page = show(slow, quick, campaign, recorded([], name="empty"))
    ranking = page.locator(".contest td:first-child").all_text_contents()
    assert ranking == [f"example ({run.folder.name})" for run in (quick, slow)]
    assert "differ in objective, device kind and shape" in page.inner_text("#comparison .notice")
    assert column(page, "loss") == ["5", "9"]
    page.click("[data-tab=run2]")
    assert page.is_hidden("#run0")
    winners = page.locator("#run2 .winners-section [data-trial]").all_text_contents()
    assert winners == [str(each.number) for each in campaign.winners]
    assert page.locator("#run2 .matrix .wins").count() == page.locator("#run2 .entry circle").count() == 4
    assert (page.locator(".versus .ahead").count(), page.locator(".versus .behind").count()) == (3, 1)
    assert not overflows_when_narrow(page)


@pytest.mark.parametrize(("table_bytes", "whole"), [(10**6, True), (3_000, False)])
def test_a_long_table_starts_with_the_best_and_says_if_it_is_thinned(
    recorded, trial, show, monkeypatch, table_bytes, whole
):
    allowance = Allowance(table_bytes=table_bytes, detailed_trials=3)
    monkeypatch.setattr(page_module, "allowances", lambda _: [allowance])
    page = show(recorded([trial(n, {}, abs(n - 777) + 0.5) for n in range(1_000)]))
    assert column(page, "trial")[:3] == ["777", "776", "778"]
    assert page.inner_text(".trials output").endswith("of 1,000") == whole
    assert ("of 1,000 trials" in page.inner_text(".table-section .thinned")) != whole
