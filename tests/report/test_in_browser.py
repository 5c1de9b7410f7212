"""The page in headless Chromium. The `visit` fixture also fails a test on any error or outside request."""

import itertools
import math

import pytest
import yaml

import tunewright
from tunewright.cli.common import print_selector_reports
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
    assert ("of 1,000 trials" in page.inner_text(".table-section")) != whole


def test_the_filter_says_what_is_wrong_with_a_term_and_applies_the_others(recorded, trial, show):
    trials = [trial(n, {"kind": "odd" if n % 2 else "even"}, float(n)) for n in range(4)]
    page = show(recorded([*trials, trial(4, {"kind": "even"}, error="got size=9")]))
    for query, (words, count) in {
        "lose<2": ("no column “lose”. The columns are rank, trial, status, loss, kind", 5),
        "kind=odd width = 2": ("no column “width”", 2),
        "loss<": ("needs a value", 5),
        "loss<abc": ("“abc” is not a number", 5),
        "loss=0,5": ("“0,5” is not a number", 5),
        "loss=>2": ("“=>” is no comparison", 5),
        "loss<<2": ("“<<” is no comparison", 5),
        "kind>1": ("holds no numbers", 5),
        "1<loss": ("must start with a column", 5),
        "=3": ("must start with a column", 5),
        "loss<1 or loss>2": ("There is no “or”", 1),
        "loss~2": ("No trial has “loss~2”", 0),
        "loss<3 and kind=even": ("", 2),
        "size=9": ("", 1),
        "kind == 'odd', loss<2": ("", 1),
        'loss<2,  kind="odd"&&status=ok': ("", 1),
        "status=faild": ("No trial has “faild” as its status; they have failed, ok.", 0),
    }.items():
        page.get_by_label("Filter the trials").fill(query)
        notice = page.text_content(".trials .notice")
        assert words in notice and bool(words) == page.is_visible(".trials .notice"), query
        assert len(column(page, "trial")) == count, query


def test_a_failed_trial_of_a_long_run_has_its_rule_its_whole_error_and_its_log(recorded, trial, show):
    points = itertools.product(range(1, 31), repeat=2)
    error = f"too large: {'why ' * 80}the end"
    trials = [
        trial(
            n, {"x": x, "y": y}, log=f"log of {n}", **({"error": error} if x * y > 400 else {"loss": n + 1.0})
        )
        for n, (x, y) in enumerate(points)
    ]
    page = show(recorded(trials))
    count = sum(not each.ok for each in trials)
    assert page.inner_text(".cause .rules").startswith(f"x * y > 400 explains {count} of {count} trials")
    page.get_by_label("Filter the trials").fill("trial=888")
    page.click(".trials tbody tr")
    assert page.locator("dialog pre:visible").all_text_contents() == [error, "log of 888"]
    assert "x\n30\ny\n19" in page.inner_text("dialog dl")


def test_a_tie_and_other_constraints_are_named_and_the_tab_outlasts_a_reload(recorded, trial, show):
    page = show(*(recorded([trial(0, {"x": 1}, 2.0)], search=f"constraints: [x < {x}]") for x in (4, 5)))
    assert page.locator(".contest td:nth-child(3)").all_text_contents() == ["tie", "tie"]
    assert "differ in constraints" in page.inner_text(".contest .notice")
    for link in ("[data-tab=run1]", "#run1 nav a"):
        page.click(link)
        page.reload()
        page.wait_for_selector("#run1 .trials tbody tr")
        assert page.is_hidden("#run0")


def test_a_campaign_marks_a_failed_shape_and_gives_a_ratio_its_spread(recorded_campaign, show, capsys):
    times = {16: (1.0, 2.0), 32: (1.0, 1.02), 64: (1.0, 3.0), 128: (None, 3.0)}
    cells = [
        ({"m": m, "n": m, "k": 8}, params, time)
        for m, pair in times.items()
        for params, time in zip(({"tile": 8}, {"vendor": "openblas"}), pair, strict=True)
    ]
    page = show(run := recorded_campaign(cells, finalists=range(4)))
    assert page.inner_text(".entry .bad.big") == "1 shape failed"
    assert page.inner_text(".matrix tbody tr:last-child").split() == ["128", "128", "8", "failed", "failed"]
    assert "m=128" in page.text_content(".entry circle.failed")
    assert "128x128x8" in page.inner_text(".winners-section tr:has(.failed)")
    ratios = [text.split() for text in page.locator("tr:has(.versus) .numeric").all_text_contents()]
    times_sign = "\N{MULTIPLICATION SIGN}"
    assert ratios == [
        [f"2{times_sign}", "±", "0.14"],
        [f"1.02{times_sign}", "±", "0.072"],
        ["about", f"3{times_sign}"],
    ]
    assert "clearly faster on 1 of 3" in page.inner_text(".entry .figures")
    print_selector_reports(run.selector_reports())
    rows = capsys.readouterr().out.splitlines()[3:7]
    assert rows[0].endswith("2 ± 0.14") and rows[2].endswith("about 3") and " failed " in rows[3]


def boxes(page, selector):
    return page.locator(selector).evaluate_all(
        "all => all.map((each) => each.getBoundingClientRect().toJSON())"
    )


@pytest.mark.parametrize("sides", [(60, 64, 68), (60, 61, 62, 63, 64, 65, 66, 4096)])
def test_no_mark_on_a_map_covers_another(recorded_campaign, show, sides):
    shapes = [*itertools.product(sides, sides, (8, 9)), (8192, 8192, 8)]
    cells = [
        (dict(zip("mnk", shape, strict=True)), {"tile": tile}, 1.0 + (tile != shape[2]))
        for shape in shapes
        for tile in (8, 9)
    ]
    page = show(recorded_campaign(cells))
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 700})
        marks = boxes(page, ".entry .chart:first-child circle")
        assert len(marks) == len(shapes)
        for one, other in itertools.combinations(marks, 2):
            assert math.dist((one["x"], one["y"]), (other["x"], other["y"])) >= 0.95 * one["width"] - 1.5


def test_long_labels_are_whole_and_the_first_columns_stay_on_a_phone(recorded, trial, show):
    name = "model.encoder.attention.relative_position_embedding_initialisation_scheme"
    words = [
        f"truncated_normal_scaled_by_the_inverse_square_root_of_{each}"
        for each in ("fan_in", "fan_out", "depth")
    ]
    trials = [trial(n, {name: words[n % 3], "x": n % 7}, 1 + n % 3 + n % 7 / 3) for n in range(42)]
    page = show(recorded(trials))
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 700})
        cut_off = page.locator("main *:not(.scroller)").evaluate_all(
            """all => all.filter((each) => getComputedStyle(each).overflowX === "hidden")
                .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML)"""
        )
        assert cut_off == []
    assert all(word in page.inner_text(".effects-section .key") for word in words)
    assert not overflows_when_narrow(page)
    cells = ".trials tbody tr:first-child td:nth-child(-n + 3)"
    before = [box["x"] for box in boxes(page, cells)]
    page.locator(".trials .scroller").evaluate("(table) => table.scrollBy(200, 0)")
    assert [box["x"] for box in boxes(page, cells)] == pytest.approx([*before[:2], before[2] - 200], abs=1)
