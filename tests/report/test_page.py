"""The report, opened in Chromium and Firefox."""

import datetime
import re

import curved
import numpy as np
import polars as pl
import pytest
from browsing import QUIET, TRY_ROWS, assert_predicts_as, draws, program, serious
from firefox import opened_firefox
from models.make import MODELS, houses
from playwright.sync_api import sync_playwright

import leastwise as lw
from leastwise import limits
from leastwise.demo import used_cars
from leastwise.report import panel, verdict
from leastwise.report.charts.sketches import sketches

pytestmark = pytest.mark.slow

LIMIT = 7_000_000


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    """One page for all tests, with the list of its errors and requests."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    return page, problems


@pytest.fixture
def opened(tab, tmp_path):
    """`opened(analysis)` gives its report's page. Any error or request fails the test."""
    page, problems = tab

    def open_report(analysis, width=1280, *, figures=False):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme="light")
        page.goto(saved(analysis, tmp_path, figures=figures))
        page.wait_for_selector("body[data-drawn]")
        return page

    problems.clear()
    yield open_report
    assert not problems


def saved(analysis, folder, *, figures):
    """The address of a report. Drawing takes most of a page's time, so plotly is left out unless it is wanted."""
    path = folder / f"report{len(list(folder.glob('*.html')))}.html"
    analysis.report(path)
    if not figures:
        start, _, end = path.read_text("utf-8").rsplit("</script>\n<script>", 2)
        path.write_text("</script><script>".join([start, "const Plotly = { newPlot() {} };", end]), "utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def cars():
    return lw.analyze(used_cars(), target="Price")


@pytest.fixture(scope="module")
def shops():
    """Too many levels and coefficients for a screen."""
    random = np.random.default_rng(0)
    x, shop = random.normal(size=(3000, 14)), random.integers(0, 150, 3000)
    y = x @ np.linspace(1, 2, 14) + shop / 10 + random.normal(size=3000)
    x[:300, 13] = np.nan
    rows = pl.DataFrame(x).with_columns(shop=pl.Series([f"Café {n}" for n in shop]), y=y)
    return lw.analyze(rows, target="y", features=rows.columns[:-1], missing="impute", shape="straight")


@pytest.fixture(scope="module")
def wins():
    return lw.analyze(table(), formula="won ~ a + b + group", threshold=0.425)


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


BOTH, MEAN, NONE = {"", "mean_"}, {"mean_"}, set()
# The intervals that each kind shows, where that is not both.
INTERVALS = dict.fromkeys(["logistic", "firth", "linear_classifier", "curved_logistic", "probit"], MEAN)
INTERVALS |= dict.fromkeys(["quantile"], MEAN)
INTERVALS |= dict.fromkeys(["lasso", "logistic_ridge", "multinomial", "ordinal"], NONE)


@pytest.mark.parametrize("kind", MODELS)
def test_what_if_equals_predict_for_every_kind_of_model(opened, kind):
    analysis = lw.analyze(houses(), **{"shape": "straight", "na": "-999"} | MODELS[kind])
    tried = opened(analysis).evaluate(TRY_ROWS, draws())
    assert assert_predicts_as(analysis.model, tried) == INTERVALS.get(kind, BOTH)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ poly(a, 3) + ns(b, 4) + C(c) + I(a / b) + day", "se": "hc3", "level": 0.8},
        {"formula": "y ~ log(a) * b * group + C(c):group + c:a"},
        {"formula": "log1p(y) ~ 0 + group + a", "weights": "w"},
        {"formula": "y ~ a + group", "map": {"group": {"north": 1, "south": 2, "west": 4}}},
        {"formula": "y ~ share + moment"},
        {"formula": "y ~ a + b + (1 + a | c) + (1 | group)"},
        {"formula": "c ~ a + (1 | group)", "family": "poisson"},
        {"formula": "y ~ s(a) + (1 | group)"},
        {"formula": "I(y * (c > 2)) ~ a + group", "family": "tweedie", "power": 1.4},
        {"formula": "I(y * (c > 2)) ~ a + group", "family": "poisson"},
        {"formula": "y ~ lag(y, 1) + diff(a) + b | group", "time": "step"},
        {"target": "y", "drop": "won,moment,share", "shape": "curved", "weights": "w"},
    ],
    ids=str,
)
def test_what_if_equals_predict_for_every_kind_of_term(opened, options):
    moment = pl.col("day").cast(pl.Datetime) + pl.duration(minutes=(100 * pl.col("a")).cast(int))
    rows = table().with_columns(share=pl.format("{}%", pl.col("b").round(1)), moment=moment, step=pl.int_range(600))
    analysis = lw.analyze(rows, **options)
    assert assert_predicts_as(analysis.model, opened(analysis).evaluate(TRY_ROWS, draws())) == BOTH


def test_what_if_equals_predict_for_first_words_pairs_and_fills(opened, cars, shops):
    for analysis in (cars, shops):
        assert "" in assert_predicts_as(analysis.model, opened(analysis).evaluate(TRY_ROWS, draws()))


def test_what_if_has_intervals_beside_hundreds_of_levels(opened):
    shop = np.arange(4_200) % 700
    rows = table(4_200).with_columns(pl.col("y") + shop / 100, shop=pl.Series([f"s{n}" for n in shop]))
    analysis = lw.analyze(rows, formula="y ~ a + group + shop")
    assert assert_predicts_as(analysis.model, opened(analysis).evaluate(TRY_ROWS, draws(8))) == BOTH


def test_what_if_widens_intervals_where_predict_does(opened):
    noise = pl.Series(np.random.default_rng(1).normal(size=2_000))
    rows = table(2_000).select("a", "b", "group", y=(pl.col("a") / 3).sin() + pl.col("b") + pl.col("a") / 3 * noise)
    analysis = lw.analyze(rows, target="y", shape="curved")
    assert analysis.model.fitted.estimates.stretches
    assert assert_predicts_as(analysis.model, opened(analysis).evaluate(TRY_ROWS, draws())) == BOTH


@pytest.mark.parametrize("kind", curved.KINDS)
def test_what_if_equals_predict_for_every_kind_of_curved_model(opened, kind):
    analysis = curved.made(lw.analyze, kind)
    shown = assert_predicts_as(analysis.model, opened(analysis).evaluate(TRY_ROWS, draws()))
    assert shown == (NONE if kind in ("multinomial", "ordinal") else BOTH)


def prediction(page):
    return float(page.get_attribute("#prediction", "data-values").strip("[]"))


def test_every_level_is_offered_and_can_be_searched_for(opened, shops):
    page = opened(shops)
    menu, names = page.get_by_label("shop", exact=True), [f"Café {n}" for n in range(150)]
    assert sorted(menu.locator("option").all_text_contents()) == sorted([*names, "(any other)", "(missing)"])
    row = {
        box.evaluate("box => box.labels[0].textContent"): box.input_value()
        for box in page.locator("[type=number]").all()
    }
    for typed, level in (("cafe 149", "Café 149"), ("nowhere", "unheard of")):
        page.get_by_label("Search the values of shop").fill(typed)
        assert prediction(page) == pytest.approx(shops.model.predict(row | {"shop": level})["prediction"][0])
    assert menu.locator("option:checked").text_content() == "(any other)"


def test_a_name_that_is_not_listed_goes_by_its_first_words(opened):
    make = np.random.default_rng(0).integers(0, 20, 600)
    rows = table().select("a", name=pl.Series([f"Make{m} model {n}" for n, m in enumerate(make)]), y=pl.col("a") + make)
    analysis = lw.analyze(rows, target="y")
    page = opened(analysis)
    page.get_by_label("Search the values of name").fill("make19  Roadster S")
    row = {"a": page.get_by_label("a", exact=True).input_value(), "name": "Make19 Roadster S"}
    assert prediction(page) == pytest.approx(analysis.model.predict(row)["prediction"][0]) and prediction(page) > 20
    page.goto("about:blank")
    page.go_back()
    assert prediction(page) > 20


TYPE_NAMES = """([column, names]) => names.map((name) => {
  const box = document.querySelector(`[aria-label="Search the values of ${column}"]`);
  box.value = name;
  box.dispatchEvent(new Event("input", { bubbles: true }));
  return JSON.parse(document.getElementById("prediction").dataset.values)[0];
})"""


def test_typing_any_name_of_the_table_gives_what_predict_gives(opened):
    random = np.random.default_rng(0)
    make, line, store = random.integers(0, 20, 3_000), random.integers(0, 12, 3_000), random.integers(1, 46, 3_000)
    names = [f"Make{a} L{b}" + " Sport" * (c % 3) + f" v{c}" * int(c > 40) for a, b, c in zip(make, line, store)]
    y = make + np.sin(make * line) + np.cos(store) + random.normal(0, 0.1, 3_000)
    rows = pl.DataFrame({"name": names, "store": store, "y": y})
    analysis = lw.analyze(rows, target="y", categorical="store")
    page, row = opened(analysis), {}
    for column, order in (("store", [45, 4]), ("name", [])):
        page.evaluate(TYPE_NAMES, ["name", names[:1]])
        typed = [str(each) for each in (*rows[column].unique().sort(descending=True), *order)]
        asked = pl.DataFrame({"name": names[0], **row, column: typed})
        expected = analysis.model.predict(asked)["prediction"].to_list()
        assert page.evaluate(TYPE_NAMES, [column, typed]) == pytest.approx(expected)
        row[column] = typed[-1]


def test_it_starts_from_a_real_row_whose_columns_move_together(opened):
    rows = table(1_500).select("a", "c", "day", "y", month=pl.col("day").dt.strftime("%B"))
    rows = rows.with_columns(twin=(pl.col("a") + np.random.default_rng(1).normal(0, 0.3, 1_500)).round(2))
    page = opened(lw.analyze(rows, formula="y ~ a + twin + I(c^2) + day + month"))
    a, twin, c, day, month = (page.get_by_label(name, exact=True) for name in ("a", "twin", "c", "day", "month"))
    [start] = rows.filter((pl.col("a") - float(a.input_value())).abs() < 1e-9).to_dicts()
    chosen = month.locator("option:checked")
    assert [str(start[name]) for name in ("twin", "c", "day")] == [box.input_value() for box in (twin, c, day)]
    assert chosen.text_content() == start["month"] and 4 < start["a"] < 7
    assert page.text_content("#caveat") == ""
    day.fill("2021-11-30")
    assert (chosen.text_content(), page.text_content("#caveat")) == ("November", "")
    month.select_option(label="May")
    assert "unlike any row that was seen, in day together with month" in page.text_content("#caveat")
    page.click("#typical")
    twin.fill("9.5")
    assert re.search("unlike any row .* (a together with twin|twin together with a)", page.text_content("#caveat"))


def test_a_counts_interval_is_in_whole_numbers(opened):
    page = opened(lw.analyze(table(), formula="c ~ a", family="poisson"))
    assert re.fullmatch(r"\d+ to \d+", page.text_content("#interval"))


def test_a_list_of_levels_that_must_be_cut_says_so(opened, shops, monkeypatch):
    monkeypatch.setattr(panel, "LEVELS", (40,))
    page = opened(shops)
    assert "The list has 40 of 150;" in page.inner_text("#inputs")
    assert_predicts_as(shops.model, page.evaluate(TRY_ROWS, draws(6)))


def test_units_are_shown_and_a_value_that_is_needed_is_named(opened):
    page = opened(lw.analyze(houses(), formula="price ~ area + garden"))
    start = prediction(page)
    page.get_by_label("area (m2)", exact=True).fill("5000")
    assert page.text_content("#caveat") == "Outside what the model has seen: area."
    page.get_by_label("area (m2)", exact=True).fill("")
    assert page.text_content("#prediction") == "n/a"
    assert "cannot do without one of these: area" in page.text_content("#caveat")
    page.click("#typical")
    assert prediction(page) == start


def test_logs_and_log_odds_are_shown_as_factors_that_lead_to_the_prediction(opened, wins):
    def odds(text):
        return float(text[:-1]) / (100 - float(text[:-1]))

    for analysis, read in ((lw.analyze(table(), formula="log(y) ~ a + group"), float), (wins, odds)):
        page = opened(analysis)
        page.get_by_label("a", exact=True).fill("9")
        start, *factors, end = page.locator("#contributions td:last-child").all_text_contents()
        assert end == page.text_content("#prediction")
        product = np.prod([float(text.removeprefix("× ")) for text in factors])
        assert read(start) * product == pytest.approx(read(end), rel=0.01) and abs(product - 1) > 0.2


def test_a_large_covariance_gives_the_intervals_to_four_digits(opened, shops, monkeypatch):
    exact = opened(shops).evaluate(TRY_ROWS, draws(6))
    monkeypatch.setattr(panel, "_NUMBER_BYTES", 200)
    short = opened(shops).evaluate(TRY_ROWS, draws(6))
    widths = [[np.diff(row["ends"]["mean_"])[0] for row in rows] for rows in (exact, short)]
    assert widths[0] != widths[1] == pytest.approx(widths[0], rel=1e-3)


def test_what_the_page_cannot_work_out_is_left_to_predict(opened, shops, monkeypatch):
    monkeypatch.setattr(panel, "_NUMBER_BYTES", 1_000)
    assert "too large for this page to give an interval" in opened(shops).text_content("#caveat")
    monkeypatch.setattr(limits, "EXPORTED_CELLS", 100)
    assert re.search(r"leastwise predict can\. The term 'shop' .* limit is 100", opened(shops).inner_text("#what-if"))


def test_a_curved_models_report_keeps_what_is_the_straight_ones_apart(opened):
    rows = table().select("a", "group", region=pl.col("group") == "north", y=pl.col("a").sin() + pl.col("y") / 9)
    analysis = lw.analyze(rows.with_columns(pl.col("region").cast(pl.String).str.head(1)), target="y")
    page, [aliased] = opened(analysis), [each for each in analysis.findings if each.code == "aliased"]
    assert aliased.message in page.inner_text("#checks") and aliased.message not in page.inner_text("header")
    title = "The straight model's coefficients"
    assert title not in analysis.summary() and title in analysis.summary(verbose=True)
    assert re.search("lifts the cross-validated R².*standardized", page.inner_text("#other-models"), re.DOTALL)
    assert not re.search(
        "HC3|tandardized coeff|assume that", " ".join(map(page.inner_text, ("#effects", "#fit", "#checks")))
    )


# What the controls hold, and what the page says of them.
STATE = """() => [[...document.querySelectorAll("#inputs :is(input, select), #cut")].map((node) => node.value),
  document.getElementById("prediction").textContent, document.getElementById("threshold").innerText]"""


def test_back_keeps_the_controls_and_their_answers(opened, wins, tmp_path):
    page = opened(wins)
    start = page.evaluate(STATE)
    page.get_by_label("a", exact=True).fill("9.5")
    page.get_by_label("group", exact=True).select_option("south")
    page.fill("#cut", "20")
    page.click("nav a[href='#data']")
    changed = page.evaluate(STATE)
    assert all(a != b for a, b in zip(start, changed))
    (other := tmp_path / "other.txt").write_text("another page")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_selector("body[data-drawn]")
    assert page.evaluate(STATE) == changed
    page.reload()
    page.wait_for_selector("body[data-drawn]")
    assert page.evaluate(STATE) == start


def test_the_threshold_card_starts_at_the_models_own_scores(opened, wins):
    page, counts = opened(wins), wins.to_dict()["metrics"]["cv"]["confusion"]
    assert page.text_content("[data-cut=threshold]") == "0.425"
    assert {key: int(page.text_content(f"td[data-cut={key}]")) for key in counts} == pytest.approx(counts, abs=2)
    page.fill("#cut", "0")
    text = " ".join(page.inner_text("#threshold").split())
    assert f" 0 missed {(table()['won'] == 'No').sum()} false alarms It finds 100.0% of the rows with won = Yes" in text
    assert "won = No" in text and "ositive" not in text
    assert page.locator(".gains tbody tr").count() == 10


NOT_FOUND = "names => names.filter((name) => (getSelection().removeAllRanges(), !window.find(name)))"


def test_every_row_can_be_found_and_long_tables_filtered(opened, shops):
    page, names = opened(shops), shops.model.coefficients["name"].to_list()
    assert page.evaluate(NOT_FOUND, [*names, "no such row"]) == ["no such row"]
    shown = page.locator(".coefficients tbody th:visible")
    assert shown.all_text_contents()[0] == next(name for name in shops.analyzed.importance if name != "shop")
    assert shown.all_text_contents()[-1].startswith("shop[")
    page.get_by_label("Filter: Coefficients").fill("cafe 14")
    assert sorted(shown.all_text_contents()) == sorted(name for name in names if "Café" in name and "14" in name)
    assert page.text_content(".coefficients [role=status]") == f"{shown.count()} of {len(names)} rows"
    assert not any("shop[" in text for text in page.locator(".robust tbody th").all_text_contents()[:14])
    assert "Only some levels of shop" in page.inner_text(".effects")


def test_names_and_levels_stay_text(opened):
    script, link, target = "</script><img src=x>", '<a href="x">{{7*7}}</a>', "<!--<b>%{y}$x$&lt;"
    levels = {"north": "<img src=x>", "south": "{{7*7}}", "west": "价格\x1b[2J"}
    rows = table().with_columns(pl.col("group").replace(levels)).rename({"a": script, "group": link, "y": target})
    page = opened(lw.analyze(rows, formula=f"`{target}` ~ `{script}` * `{link}`"), figures=True)
    assert page.locator("img, .plot a, h1 *").count() == 0
    assert page.text_content("h1").endswith(target)
    labels = page.locator(".plot text").all_text_contents()
    assert {script, link, "<img src=x>", "{{7*7}}", f"Actual {target}"} <= set(labels)
    assert set(page.locator("#inputs option").all_text_contents()) > {"<img src=x>", "{{7*7}}", "价格\\x1b[2J"}


def test_the_demo_reads_on_a_desk_and_on_paper(opened, cars):
    page = opened(cars, figures=True)
    for heading in ("How well it predicts", "What matters most", "What to worry about"):
        card = page.locator("#verdict section", has_text=heading).bounding_box()
        assert card["y"] + card["height"] < 800
    assert page.locator("#verdict .sketch").count() == 3
    assert not re.search(r"Cook|VIF|HC3|kurtosis|ns\(|MAPE|R²", page.inner_text("header"))
    captions = page.locator("figure figcaption").all_text_contents()
    assert len(captions) == len(cars.figures) >= 8
    assert all(drawn(page))
    for figure in cars.figures.values():
        assert any(figure.layout.meta["reading"] in caption for caption in captions), figure.layout.title.text
    assert page.text_content("#command") == cars.analyzed.shared_command
    assert 3 <= len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) <= 10


# Pairs of an axis's labels that overlap, labels that leave their figure, and tables that are wider than their card.
CRAMPED = """() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const box = (node) => node.getBoundingClientRect();
  const meet = (a, b) => a.left + 2 < b.right && b.left + 2 < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const labels = all(".plot").flatMap((plot) => all(".xtick text, .ytick text, .xtitle", plot).filter((a, at, rest) =>
    box(a).left < box(plot).left - 1 || box(a).right > box(plot).right + 1 ||
    (rest[at + 1]?.parentNode.classList[0] === a.parentNode.classList[0] && meet(box(a), box(rest[at + 1])))));
  return [...labels, ...all(".scroll").filter((node) => node.scrollWidth > node.clientWidth)]
    .map((node) => node.textContent.slice(0, 60));
}"""


def test_a_phone_in_the_dark_cuts_nothing_and_hides_no_control(opened):
    rows = table().with_columns(group=pl.col("group") + " by the river, beyond the old town wall")
    page = opened(lw.analyze(rows, formula="won ~ a * group + b + c + day + w"), width=390, figures=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert all(drawn(page)) and page.evaluate(CRAMPED) == []
    page.focus("#typical")
    for _ in range(page.locator("#inputs :is(input, select)").count()):
        page.keyboard.press("Shift+Tab")
        answer = page.locator(".answer").bounding_box()
        assert page.evaluate("document.activeElement.getBoundingClientRect().top") >= answer["y"] + answer["height"]
    page.emulate_media(color_scheme="dark")
    ground = page.evaluate("getComputedStyle(document.querySelector('figure')).backgroundColor")
    assert max(map(int, re.findall(r"\d+", ground))) < 60
    page.wait_for_function(
        "g => [...document.querySelectorAll('.main-svg:first-child')].every(s => s.style.background == g)", arg=ground
    )
    assert serious(page) == []


def test_printing_from_the_dark_theme_draws_no_figure_under_the_papers_zoom(opened, wins):
    """Plotly places its titles by measuring text, which a zoom distorts."""
    page = opened(wins)
    page.emulate_media(color_scheme="dark")
    page.reload()
    page.wait_for_selector("body[data-drawn]")
    page.evaluate("dispatchEvent(new Event('beforeprint')), delete document.body.dataset.drawn")
    page.evaluate("window.redrawn = 0, Plotly.newPlot = () => window.redrawn++, null")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('resize'))")
    page.wait_for_selector("body[data-drawn]")
    redrawn = page.evaluate("window.redrawn")
    page.emulate_media(media="screen")
    assert redrawn == 0


def test_the_monitors_page_fits_a_phone(tab, wins, tmp_path):
    page, _ = tab
    wins.model.monitor(table(seed=1).with_columns(pl.col("b") * 1_000)).report(tmp_path / "monitor.html")
    page.set_viewport_size({"width": 340, "height": 800})
    page.goto((tmp_path / "monitor.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 340 and page.evaluate(CRAMPED) == []
    assert page.inner_text("#gist").startswith("Check the new rows")


def test_firefox_does_the_same(shops, wins, tmp_path):
    (profile := tmp_path / "profile").mkdir()
    with opened_firefox(program("firefox-esr", "firefox"), profile) as tab:
        tab.goto(saved(wins, tmp_path, figures=True), width=390)
        assert tab.evaluate("() => document.documentElement.scrollWidth") <= 390
        assert tab.evaluate(CRAMPED) == []
        start = tab.evaluate(STATE)
        assert assert_predicts_as(wins.model, tab.evaluate(TRY_ROWS, draws()[::-1])) == MEAN
        changed = tab.evaluate(f"() => (document.querySelector('nav a').click(), ({STATE})())")
        assert changed != start

        tab.goto(saved(shops, tmp_path, figures=False))
        assert tab.evaluate("() => Math.max(...[...document.forms[0]].map((each) => each.length ?? 0))") == 152
        assert assert_predicts_as(shops.model, tab.evaluate(TRY_ROWS, draws())) == BOTH
        assert tab.evaluate(NOT_FOUND, [*shops.model.coefficients["name"], "no such row"]) == ["no such row"]
        tab.go_back()
        assert tab.evaluate(STATE) == changed


def test_the_page_is_accessible(opened, cars):
    assert serious(opened(cars)) == []
    assert serious(opened(lw.analyze(houses(), **MODELS["multinomial"]))) == []


def test_the_overlap_chart_gives_no_bar_to_a_category_that_would_seem_unrelated():
    rows = table().with_columns(name=pl.format("n{}", (3 * pl.col("a")).cast(int)))
    figure = lw.analyze(rows, formula="y ~ a + b + name").figures["vif"]
    assert list(figure.layout.yaxis.ticktext) == ["a", "b"] and figure.data[0].x[0] > 0.99
    assert "There is no bar for name" in figure.layout.meta["reading"]


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ group", "exact ~ a", "y ~ a + twin"])
def test_models_at_the_edge_have_a_report(opened, formula):
    rows = table(12).with_columns(exact=2 * pl.col("a"), twin=pl.col("a") + 1)
    page = opened(lw.analyze(rows, formula=formula))
    assert page.text_content("h1").endswith(formula.split()[0])
    assert not re.search(r"\b(None|nan|NaN|null)\b", page.inner_text("body"))


def test_a_name_that_looks_like_a_pattern_gets_its_control(opened):
    rows = table().select("y", "a", "group").rename({"a": "*", "group": "^g.*$"})
    page = opened(lw.analyze(rows, target="y", features=["*", "^g.*$"]))
    assert sorted(page.locator("#inputs label").all_text_contents()) == ["*", "^g.*$"]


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


def test_the_first_screen_draws_average_predictions_on_one_scale():
    x, z, group = np.tile([0.0, 1, 2, 3], 6), np.repeat([0.0, 1, 2], 8), np.tile(np.repeat(["a", "b"], 4), 3)
    rows = {"x": x, "z": z, "group": group, "y": 10 * x - 5 * z + 4 * (group == "b")}
    analyzed = lw.analyze(rows, formula="y ~ x + z + group").analyzed
    rising, falling, bars = sketches(analyzed, verdict.drivers(analyzed, 3))
    assert rising.heights == falling.heights == ("27", "-3")
    assert falling.lines == [("", "0.0,33.3 50.0,50.0 100.0,66.7")]
    assert [(name, value) for name, _, _, value in bars.bars] == [("b", "14"), ("a", "10")]


@pytest.mark.parametrize(("ending", "start"), [("svg", b"<svg"), ("png", b"\x89PNG")])
def test_a_figure_can_be_saved(browser, tmp_path, ending, start):
    page = browser.new_page()
    page.goto(saved(lw.analyze(table(), formula="y ~ a"), tmp_path, figures=True))
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Save as {ending.upper()}: y by a").click()
    assert download.value.suggested_filename.endswith(f".{ending}")
    assert download.value.path().read_bytes().startswith(start)
    page.close()
