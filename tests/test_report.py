"""The report, opened in Chromium."""

import datetime
import json
import os
import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import leastwise as lw
from leastwise.demo import used_cars
from leastwise.explain.whatif import WhatIf

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LIMIT = 7_000_000


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        # A skip would let CI pass without having opened a single page.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("neither Chromium nor Chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """`opened(analysis)` gives its report's page, fully drawn. Any error or request fails the test."""
    problems, path = [], tmp_path / "report.html"
    context = browser.new_context(offline=True)

    def open_report(analysis, width=1280):
        analysis.report(path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=60_000)
        return page

    yield open_report
    context.close()
    assert not problems


def table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.uniform(1, 10, rows), random.normal(50, 5, rows), random.integers(1, 5, rows)
    group, days = random.choice(["north", "south", "west"], rows), random.integers(0, 900, rows)
    signal = np.log(a) + 0.05 * (b - 50) * (1 + (group == "south")) + 0.2 * c + days / 900
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "c": c,
            "group": group,
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(days=int(n)) for n in days],
            "w": random.uniform(0.5, 2, rows),
            "y": np.exp(signal / 2 + random.normal(0, 0.2, rows)),
            "won": np.where(signal - 2.5 + random.logistic(size=rows) > 0, "Yes", "No"),
        }
    )


def drawn(page):
    """For each figure, the number of marks on the page."""
    marks = ".point, path.js-line, .hm image"
    return page.eval_on_selector_all(".plot", f"plots => plots.map(plot => plot.querySelectorAll('{marks}').length)")


def shown(page, selector):
    return json.loads(page.get_attribute(selector, "data-values"))


def set_inputs(page, random):
    """Move every control, and return the row that the reader then sees."""
    row = {}
    for control in page.locator("#inputs label").all():
        name = control.locator("span").evaluate("span => span.firstChild.textContent")
        if (menu := control.locator("select")).count():
            options = menu.locator("option").all_text_contents()
            menu.select_option(index=(index := int(random.integers(len(options)))))
            row[name] = options[index]
        else:
            slider = control.locator("input")
            slider.fill(str(random.integers(int(slider.get_attribute("max")) + 1)))
            row[name] = control.locator("b").text_content()
    return row


def assert_predicts_as_the_model(page, analysis, rounds=3):
    held = {name: column.labels[0] for name, column in WhatIf(analysis.analyzed).typical.items()}
    random = np.random.default_rng(0)
    for _ in range(rounds):
        row = pl.DataFrame([held | set_inputs(page, random)])
        expected = analysis.model.explain(row).row(0, named=True)
        figures = [*shown(page, "#prediction"), *shown(page, "#interval"), *shown(page, "#mean-interval")]
        names = ["probability" if "probability" in expected else "prediction", "lower", "upper"]
        wanted = np.array([expected[name] for name in [*names, "mean_lower", "mean_upper"]], float)
        np.testing.assert_allclose(np.array(figures, float), wanted, rtol=1e-9, atol=1e-12)
        lines = [line.locator("td") for line in page.locator("#contributions tr").all()]
        parts = {cells.first.text_content(): json.loads(cells.last.get_attribute("data-values"))[0] for cells in lines}
        assert parts.pop("Sum") == pytest.approx(sum(parts.values()))
        assert parts.pop("Baseline") == pytest.approx(expected["baseline"])
        parts.pop("All other terms", None)
        assert parts
        assert parts == pytest.approx({term: expected[f"contribution:{term}"] for term in parts}, abs=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ a + b + group + day"},
        {"formula": "y ~ poly(a, 3) + ns(b, 4) + C(c) + I(a / b)", "se": "hc3", "level": 0.8},
        {"formula": "y ~ log(a) * b * group + C(c):group + c:a"},
        {"formula": "log(y) ~ log(a) + scale(b) * group"},
        {"formula": "log1p(y) ~ 0 + group + a", "weights": "w"},
        {"formula": "y ~ a + group", "map": {"group": {"north": 1, "south": 2, "west": 4}}},
        {"formula": "y ~ a * b + group", "penalty": "ridge"},
        {"formula": "y ~ a + b + group", "penalty": "lasso", "strength": 100},
        {"formula": "won ~ ns(a, 3) + b * group"},
        {"formula": "won ~ a + b + group", "family": "linear"},
    ],
    ids=str,
)
def test_what_if_equals_predict_and_every_figure_is_drawn(opened, options):
    analysis = lw.analyze(table(), **options)
    page = opened(analysis)
    assert len(drawn(page)) == len(analysis.figures) > 0
    assert all(drawn(page))
    assert_predicts_as_the_model(page, analysis)


def test_what_if_holds_the_lesser_inputs_and_the_gaps_of_a_wide_table(opened):
    random = np.random.default_rng(0)
    x, shop = random.normal(size=(3000, 14)), random.integers(0, 150, 3000)
    y = x @ np.linspace(1, 2, 14) + shop / 10 + random.normal(size=3000)
    x[:300, 13] = np.nan
    analysis = lw.analyze(pl.DataFrame(x).with_columns(shop=pl.Series([f"s{n}" for n in shop]), y=y), target="y")
    page = opened(analysis)
    assert page.locator("#inputs label").count() == 10
    assert page.locator("#held").is_visible()
    assert_predicts_as_the_model(page, analysis)


def test_the_reset_button_restores_the_typical_row(opened):
    page = opened(lw.analyze(table(), formula="y ~ a + group"))
    start = page.get_attribute("#prediction", "data-values")
    set_inputs(page, np.random.default_rng(1))
    assert page.get_attribute("#prediction", "data-values") != start
    page.click("#inputs button")
    page.wait_for_selector(f"#prediction[data-values='{start}']")


def test_the_threshold_slider_starts_at_the_models_own_scores(opened):
    analysis = lw.analyze(table(), formula="won ~ a + b + group", threshold=0.425)
    page = opened(analysis)
    counts = analysis.to_dict()["metrics"]["cv"]["confusion"]
    assert {"roc", "precision_recall", "calibration", "binned_residuals"} <= set(analysis.figures)
    assert page.text_content("[data-cut=threshold]") == "0.425"
    assert {key: int(page.text_content(f"[data-cut={key}]")) for key in counts} == pytest.approx(counts, abs=2)
    page.fill("#threshold input", "0")
    assert (page.text_content("[data-cut=recall]"), page.text_content("[data-cut=true_negative]")) == ("100.0%", "0")


def test_names_and_levels_stay_text(opened):
    script, link, target = "</script><img src=x>", '<a href="x">{{7*7}}</a>', "<!--<b>%{y}$x$&lt;"
    levels = {"north": "<img src=x>", "south": "{{7*7}}", "west": "价格\x1b[2J"}
    rows = table().with_columns(pl.col("group").replace(levels)).rename({"a": script, "group": link, "y": target})
    page = opened(lw.analyze(rows, formula=f"`{target}` ~ `{script}` * `{link}`"))
    assert page.locator("img, .plot a, h1 *").count() == 0
    assert page.text_content("h1").endswith(target)
    labels = page.locator(".plot text").all_text_contents()
    assert {script, link, "<img src=x>", "{{7*7}}", f"Actual {target}"} <= set(labels)
    assert set(page.locator("#inputs option").all_text_contents()) == {"<img src=x>", "{{7*7}}", "价格\\x1b[2J"}


def test_the_demo_reads_on_a_desk_a_phone_and_paper(opened):
    analysis = lw.analyze(used_cars(), target="Price")
    page = opened(analysis)
    for heading in ("How well it predicts", "What matters most", "What to worry about"):
        card = page.locator("#verdict section", has_text=heading).bounding_box()
        assert card["y"] + card["height"] < 800
    captions = page.locator("figure figcaption").all_text_contents()
    assert len(captions) == len(analysis.figures) >= 8
    for figure in analysis.figures.values():
        assert any(figure.layout.meta["reading"] in caption for caption in captions), figure.layout.title.text
    assert page.text_content("#command") == analysis.analyzed.command
    assert page.pdf().startswith(b"%PDF")
    phone = opened(analysis, width=360)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    assert [marks > 0 for marks in drawn(phone)] == [True] * len(captions)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ group", "exact ~ a", "y ~ a + twin"])
def test_models_at_the_edge_have_a_report(opened, formula):
    rows = table(12).with_columns(exact=2 * pl.col("a"), twin=pl.col("a") + 1)
    page = opened(lw.analyze(rows, formula=formula))
    assert page.text_content("h1").endswith(formula.split()[0])
    assert not re.search(r"\b(None|nan|NaN|null)\b", page.inner_text("body"))


def test_the_file_holds_no_identifier_or_unused_column(tmp_path):
    rows = table().select("a", "y", id=pl.format("CUSTOMER-{}", pl.int_range(600)), salary=987_654_000 + pl.col("c"))
    lw.analyze(rows, target="y", drop="salary").report(tmp_path / "report.html")
    assert not re.search(r"CUSTOMER-|987,?654,?00", (tmp_path / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("rows", "categories", "levels"), [(300_000, 1, 5), (6_000, 10, 120)])
def test_the_file_stays_small(tmp_path, rows, categories, levels):
    random = np.random.default_rng(0)
    names = np.array([f"a level with a rather long name, number {n}" for n in range(levels)])
    codes, x = random.integers(0, levels, (categories, rows)), random.normal(size=(10, rows))
    columns = {f"g{i}": names[code] for i, code in enumerate(codes)} | {f"x{i}": line for i, line in enumerate(x)}
    y = codes.sum(axis=0) / levels + x.sum(axis=0) / 10 + random.normal(size=rows)
    lw.analyze(pl.DataFrame(columns | {"y": y}), target="y", features=list(columns)).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < LIMIT


def test_long_names_do_not_swell_the_file(tmp_path):
    random = np.random.default_rng(0)
    columns = {f"{i}{'长<' * 300}": random.normal(size=1000) for i in range(200)}
    rows = pl.DataFrame(columns | {"y": random.normal(size=1000)})
    lw.analyze(rows, target="y", features=list(columns)).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < LIMIT


def test_notebooks_get_the_figures_as_plotly_objects():
    figures = lw.analyze(table(), formula="y ~ poly(a, 2) + b * group").figures
    assert {"importance", "correlations", "qq", "leverage", "profile:poly(a, 2)", "profile:b:group"} <= set(figures)
    assert all(figure.layout.title.text and figure.layout.meta["reading"] for figure in figures.values())
