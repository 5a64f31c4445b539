"""The pages in headless Chromium, offline."""

import re
import shutil

import pytest

import dispatch
from dispatch import report
from dispatch.report.charts.replay import KeyframeState
from dispatch.report.charts.styles import make_policy_labels
from hexcommon.units import HOUR_S, MINUTE_S
from tests.dispatch.report.factories import MARKUP, make_orders

pytestmark = pytest.mark.long

LAPTOP_WIDTH_PX = 1280
PHONE_WIDTH_PX = 390
PHONE_PADDING_PX = 16
PAPER_WIDTH_PX = 718  # A4 with margins of 1 cm.
VIEWPORT_HEIGHT_PX = 800

MOCK_TILE_URL = "https://tiles.invalid/"
MOCK_TILE_RESPONSE = {"content_type": "image/svg+xml", "body": '<svg xmlns="http://www.w3.org/2000/svg"/>'}
REPLAY_READY_SELECTOR = ".order-totals:not(:empty)"
UNSERVED_STATE = 4  # State.UNSERVED in replay.js.

# Lists the cells and labels that extend beyond the page, or beyond the container that clips them.
LIST_CLIPPED_ELEMENTS_JS = """() => {
    const tolerancePx = 2;
    const pageRight = document.body.getBoundingClientRect().right;
    const elements = document.querySelectorAll('tbody :is(th, td), .chart .main-svg, .chart text, .metric-cards dd');
    function isClipped(element) {
        const box = element.getBoundingClientRect();
        const containerBox = element.closest('.table, .chart, body').getBoundingClientRect();
        return element.checkVisibility() && box.width && (
            box.left < containerBox.left - tolerancePx
            || box.right > Math.min(containerBox.right, pageRight) + tolerancePx
            || box.bottom > containerBox.bottom + tolerancePx
        );
    }
    return [...elements].filter(isClipped).map(element => element.textContent.slice(0, 40));
}"""
LIST_FILL_COLORS_JS = (
    "map => [...map.querySelectorAll('.choroplethlocation')].map(path => getComputedStyle(path).fill)"
)


@pytest.fixture(scope="module")
def browser():
    chromium_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium_path:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def open_page(browser):
    """A function that opens a file. The test fails if a page logs a message, opens a dialog or makes a request."""
    context = browser.new_context(offline=True)
    errors = []

    def dismiss_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    def open_file(path, width_px=LAPTOP_WIDTH_PX, ready_selector="body[data-drawn]", tile_requests=None):
        """Open `path`. If `tile_requests` is a list, allow requests to MOCK_TILE_URL and append their URLs to it."""
        allowed_prefixes = [path.as_uri()]

        def check_request(request):
            if not request.url.startswith(tuple(allowed_prefixes)):
                errors.append(request.url)

        def serve_tile(route):
            tile_requests.append(route.request.url)
            route.fulfill(**MOCK_TILE_RESPONSE)

        page = context.new_page()
        page.set_viewport_size({"width": width_px, "height": VIEWPORT_HEIGHT_PX})
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", dismiss_dialog)
        page.on("request", check_request)
        if tile_requests is not None:
            allowed_prefixes.append(MOCK_TILE_URL)
            page.route(f"{MOCK_TILE_URL}**", serve_tile)
        page.goto(path.as_uri())
        page.wait_for_selector(ready_selector)
        assert page.evaluate("document.documentElement.scrollWidth") <= width_px
        assert page.locator("img, [onerror], [onclick]").count() == 0
        return page

    yield open_file
    context.close()
    assert errors == []


def write_replay_page(run, directory):
    """Write the notebook replay of `run` to a file in `directory`, and return its path."""
    path = directory / "replay.html"
    path.write_text(report.replay(run).page, encoding="utf-8")
    return path


def seek_replay(page, time_s):
    page.locator(".replay input").fill(str(time_s))


def capture_replay_map(page):
    return page.locator(".replay-map").evaluate("canvas => canvas.toDataURL()")


def list_findings(page, heading):
    """Return the names of the districts or hours under `heading` in the header of `page`."""
    lines = page.locator(f".findings dt:text-is('{heading}') ~ dd").all_inner_texts()
    return [line.rpartition(" (")[0] for line in lines]


def rank_by_gain(table, column, policy):
    """Return the values of `column` in `table` at which `policy` differs from closest, by descending gain."""
    income = table.pivot_table("income", column, "policy", "sum", fill_value=0)
    gains = (income[policy] - income["closest"]).round(6)
    return gains[gains != 0].sort_values(ascending=False).index.tolist()


def test_study_page_draws_maps_and_slider_updates_values(open_page, study, results_root):
    page = open_page(results_root / "study" / "report.html")
    maps = page.locator(".map").all()
    assert len(maps) == 8
    for map_element in maps:
        assert len(set(map_element.evaluate(LIST_FILL_COLORS_JS))) > 1
        assert " km" in map_element.text_content()
    # The aspect ratio of a regular hexagon's bounding box is at most 2 / sqrt(3), at any rotation.
    hexagon_box = page.locator(".choroplethlocation").first.bounding_box()
    assert 0.8 < hexagon_box["width"] / hexagon_box["height"] < 1.25
    assert 3 < hexagon_box["width"] < 60

    value_maps = page.locator(".pair .geo").all()
    assert len(value_maps) == 2
    initial_colors = [value_map.evaluate(LIST_FILL_COLORS_JS) for value_map in value_maps]
    step_index = 36
    page.locator(".slider input").fill(str(step_index))
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    assert page.locator(".slider output").text_content() == "18:00"
    for value_map, colors in zip(value_maps, initial_colors, strict=True):
        assert value_map.evaluate(LIST_FILL_COLORS_JS) != colors
    actual = page.locator(".pair").evaluate(
        "chart => chart.data.filter(trace => trace.z).map(trace => trace.z)"
    )
    expected = report.value_maps(study).layout.sliders[0].steps[step_index].args[0]["z"]
    assert actual == expected

    tick_texts = page.locator(".chart").first.locator(".ytick").all_text_contents()
    assert MARKUP.replace(" ", "") in [text.replace(" ", "") for text in tick_texts]
    assert MARKUP in page.locator(".legend").first.inner_text()

    concordance_chart = page.get_by_role("img", name="Concordance")
    concordance_chart.hover()
    assert re.fullmatch(r"\d\d:\d0", concordance_chart.locator(".hoverlayer .legendtitletext").text_content())

    page.set_viewport_size({"width": PHONE_WIDTH_PX, "height": VIEWPORT_HEIGHT_PX})
    content_width_px = PHONE_WIDTH_PX - 2 * PHONE_PADDING_PX
    page.locator(f".pair > .plot-container svg[width='{content_width_px}']").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH_PX


def test_replay_seeks_plays_and_pauses(open_page, run, results_root):
    page = open_page(results_root / "run" / "report.html", PHONE_WIDTH_PX)
    assert "<i onclick=alert(1)>.parquet" in page.locator(".scope").inner_text()

    seek_replay(page, 9 * HOUR_S)
    initial_image = capture_replay_map(page)
    timestamp = "2024-03-04 09:00"
    expected_count = (
        (run.orders["pickup_time"] <= timestamp) & (run.orders["dropoff_time"] > timestamp)
    ).sum()
    assert expected_count > 0
    assert page.locator(".clock").text_content() == "09:00"
    occupied_count = page.locator(f"[data-state='{KeyframeState.OCCUPIED.value}'] + output")
    assert occupied_count.text_content() == str(expected_count)

    page.get_by_role("button", name="Play").click()
    page.locator(".clock", has_not_text="09:00").wait_for()
    page.locator(".replay button").click()
    assert capture_replay_map(page) != initial_image
    seek_replay(page, 9 * HOUR_S)
    assert capture_replay_map(page) == initial_image
    assert page.locator(".replay button").text_content() == "Play"


def test_sweep_page_draws_every_point(open_page, sweep, results_root):
    page = open_page(results_root / "sweep" / "report.html", PHONE_WIDTH_PX)
    chart_count = 4
    assert page.locator(".chart .scatterlayer .point").count() == chart_count * len(sweep.table)


def test_notebook_map_and_replay_work_offline(open_page, run, tmp_path):
    report.unserved_map(run).write_html(tmp_path / "map.html")
    map_page = open_page(tmp_path / "map.html", ready_selector=".choroplethlocation")
    assert map_page.locator(".choroplethlocation").count() > 50
    replay_page = open_page(write_replay_page(run, tmp_path), ready_selector=REPLAY_READY_SELECTOR)
    assert "requested" in replay_page.inner_text(".order-totals")


@pytest.mark.parametrize("width_px", [LAPTOP_WIDTH_PX, PHONE_WIDTH_PX])
def test_demo_page_shows_best_policy_findings_without_clipping(open_page, demo, results_root, width_px):
    page = open_page(results_root / "demo" / "report.html", width_px)
    best_policy = demo.table["income"].drop("closest").idxmax()
    assert make_policy_labels(demo.table.index)[best_policy] in page.inner_text("header")

    ranked_districts = rank_by_gain(demo.cells, "district", best_policy)
    assert list_findings(page, "Best districts") == ranked_districts[:3]
    assert list_findings(page, "Worst districts") == ranked_districts[::-1][:3]
    assert all("Chengdu" in name for name in list_findings(page, "Best districts"))
    expected_start_times = [f"{hour:02}:00" for hour in rank_by_gain(demo.hours, "hour", best_policy)[:3]]
    assert [time_range[:5] for time_range in list_findings(page, "Best hours")] == expected_start_times

    cards = page.locator(".metric-cards.compact div")
    change, low, high = demo.gain(best_policy, figure="wait_s")
    assert cards.first.inner_text().split("\n")[:3] == [
        "wait",
        f"{change:+.0f} s",
        f"[{low:+.0f}, {high:+.0f}]",
    ]
    assert cards.count() == 6
    if width_px == LAPTOP_WIDTH_PX:
        # The twelve best and worst districts and hours are visible without scrolling.
        assert page.locator(".findings dd").nth(11).bounding_box()["y"] < VIEWPORT_HEIGHT_PX

    district_map = page.locator(".map").first
    assert set("ABCXYZ") <= set(district_map.locator(".scattergeo text").all_text_contents())
    assert re.search(r"30\.\d°N.*104\.\d°E", district_map.text_content())
    demand_map = page.get_by_role("img", name="Demand").last
    demand_map.hover()
    assert re.search(r"Chengdu.*30\.\d+°N 10\d\.\d+°E", demand_map.locator(".hovertext").text_content())

    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
    page.wait_for_function(f"({LIST_CLIPPED_ELEMENTS_JS})().length == 0", timeout=5000)

    # The window keeps its size, so the charts are not redrawn. The same holds when a page is printed.
    page.emulate_media(media="print")
    page.evaluate(f"document.body.style.width = '{PAPER_WIDTH_PX}px'")
    assert page.evaluate(LIST_CLIPPED_ELEMENTS_JS) == []


def test_street_map_requests_tiles_only_after_checkbox_is_selected(open_page, copy_results):
    report_path = report.write_report(copy_results("run"), street_map=MOCK_TILE_URL + "{z}/{x}/{y}.png")
    tile_requests = []
    page = open_page(report_path, tile_requests=tile_requests)
    assert tile_requests == []
    assert page.locator("image").count() == 0

    with page.expect_response(f"{MOCK_TILE_URL}**"):
        page.get_by_label("Show a street map").first.check()
    assert all(re.fullmatch(rf"{MOCK_TILE_URL}\d+/\d+/\d+\.png", url) for url in tile_requests)
    assert page.locator(".tile-layer").count() == 4
    assert page.locator(".attribution").first.is_visible()

    page.get_by_label("Show a street map").last.uncheck()
    assert page.locator("image").count() == 0


def test_replay_counts_orders_outside_map(open_page, tmp_path):
    orders = make_orders(1000)
    outlier_index = 500
    orders.loc[outlier_index, ["origin_lat", "dest_lat"]] += 0.2
    run = dispatch.simulate(orders=orders, drivers=5)
    page = open_page(write_replay_page(run, tmp_path), ready_selector=REPLAY_READY_SELECTOR)
    request_time = orders.loc[outlier_index, "request_time"]
    seek_replay(page, request_time.hour * HOUR_S + (request_time.minute + 2) * MINUTE_S)
    assert "includes 1 off the map" in page.inner_text(".order-totals")
    assert page.inner_text(f"[data-state='{UNSERVED_STATE}'] ~ small") == "1 off the map"
