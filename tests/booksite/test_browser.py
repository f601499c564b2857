"""The built site in Chromium, opened from file://."""

import functools
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import (
    FIND_FIGURE_ERRORS,
    VIEWPORT_WIDTHS,
    expand_details,
    serve_directory,
    wait_for_layout,
    wait_for_plot,
)
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from monsters import figures

GET_PATH_DATA = (
    "plot => [...plot.querySelectorAll('path')].map(p => p.getAttribute('d'))"
)
# The start of the text of each box, among those selected, that hides some of it.
FIND_CLIPPED_TEXT = """boxes => boxes
  .filter(box => box.scrollWidth > box.clientWidth + 1)
  .map(box => box.textContent.replace(/\\s+/g, " ").slice(0, 100))"""
# Most of axe-core's time goes on highlighted code. One token of each class, in each
# kind of container, has all the colours, so the others become plain text.
UNWRAP_REPEATED_TOKENS = """tokens => {
  const seen = new Set();
  for (const token of tokens) {
    let key = "";
    for (let node = token; node; node = node.parentElement) key += ` ${node.className}`;
    if (seen.has(key)) token.replaceWith(token.textContent);
    seen.add(key);
  }
  document.querySelector("article").normalize();
}"""
TABLES = ":is(.text_html, .pst-scrollable-table-container)"
SUMMARIES = f"{TABLES}:has(th:text-matches('^(weight|sd|estimate)$'))"


def find_clipped_text(page, selector):
    return page.locator(f"article {selector}").evaluate_all(FIND_CLIPPED_TEXT)


def find_serious_violations(page):
    # A figure is one image to a screen reader, and MathJax hides its own glyphs.
    context = {"exclude": [[".plot > *"], ["mjx-math"]]}
    # Preloading would fetch the style sheets by script, which file:// forbids.
    options = {"preload": False, "resultTypes": ["violations"]}
    options["rules"] = {"region": {"enabled": False}}  # It is slow, and only moderate.
    report = Axe().run(page, context, options)
    return [
        (violation["id"], [node["html"][:150] for node in violation["nodes"][:3]])
        for violation in report.response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]


def assert_content_fits(page, device):
    assert not find_clipped_text(page, "div.math")
    assert not find_clipped_text(page, SUMMARIES)
    assert not find_clipped_text(page, f"{TABLES}:not(.more)")
    if device == "laptop":
        assert not find_clipped_text(page, TABLES)
        assert not find_clipped_text(page, ":is(.cell_input, .highlight-python) pre")
    page_width = page.evaluate("document.documentElement.scrollWidth")
    assert page_width <= VIEWPORT_WIDTHS[device]


def assert_page_renders(page, device, theme):
    page.set_viewport_size({"width": VIEWPORT_WIDTHS[device], "height": 900})
    page.emulate_media(color_scheme=theme)
    expect(page.locator("html")).to_have_attribute("data-theme", theme)
    wait_for_layout(page)
    for plot in page.locator(".plot").all():
        assert not wait_for_plot(plot, theme).evaluate(FIND_FIGURE_ERRORS)
    assert_content_fits(page, device)
    page.evaluate("scrollTo(0, 0)")
    assert not find_serious_violations(page)


def test_the_other_pairs_of_device_and_theme(open_file, build_directory):
    """Layout depends on the device and colour on the theme, so one page suffices."""
    page = open_file(build_directory / "html/chapters/over-dispersion.html", "phone")
    expand_details(page)
    assert_page_renders(page, "phone", "light")
    assert_page_renders(page, "laptop", "dark")


def test_page_on_both_devices_and_in_both_themes(open_file, build_directory, book_page):
    page = open_file(build_directory / "html" / f"{book_page}.html")
    expand_details(page)
    expect(page.locator(".math:not(:has(mjx-container)), mjx-merror")).to_have_count(0)
    # MathJax renders an undefined macro in red.
    expect(page.locator("mjx-mtext[style*='red']")).to_have_count(0)
    unnumbered_figures = page.locator("figure:has(.plot):not(:has(.caption-number))")
    expect(unnumbered_figures).to_have_count(0)
    page.locator("article pre span").evaluate_all(UNWRAP_REPEATED_TOKENS)
    assert_page_renders(page, "laptop", "light")
    assert_page_renders(page, "phone", "dark")

    for figure in page.locator("figure:has(.plot-slider)").all():
        plot = wait_for_plot(figure.locator(".plot"), "dark")
        for slider in figure.locator("input").all():
            before = plot.evaluate(GET_PATH_DATA)
            slider.press("End" if slider.input_value() == "0" else "Home")
            page.wait_for_function(
                f"([plot, old]) => String(({GET_PATH_DATA})(plot)) !== String(old)",
                arg=[plot.element_handle(), before],
            )


@functools.cache
def parse_html(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_page_is_small_and_its_links_resolve(build_directory, book_page):
    path = build_directory / "html" / f"{book_page}.html"
    assert path.stat().st_size < 500_000
    assert str(build_directory.parent) + "/" not in path.read_text(encoding="utf-8")
    for element in parse_html(path).select("[href], [src]"):
        link = urlsplit(element.get("href") or element.get("src") or "")
        if link.scheme:
            assert element.name == "a"
            continue
        target = (path.parent / url2pathname(link.path or path.name)).resolve()
        assert target.is_file(), link
        if link.fragment:
            assert parse_html(target).find(id=unquote(link.fragment)), link


def test_the_book_has_its_sliders_and_one_copy_of_plotly(build_directory):
    scripts = (build_directory / "html" / "_static" / "figures").rglob("*.js")
    assert sum(script.read_text().count('"steps":') for script in scripts) >= 4
    assert len(list((build_directory / "html").rglob("plotly*.js"))) == 1


def test_plotly_loads_only_where_there_is_a_figure(open_file, counts_path):
    page = open_file(counts_path.with_name("other.html"))
    assert not page.locator("script[src*='plotly'], script[src*='figures']").count()
    wait_for_plot(open_file(counts_path).locator(".plot").first)
    assert "plotly.min.js" not in counts_path.read_text(encoding="utf-8")


def test_a_collapsed_figure_is_drawn_when_it_is_expanded(open_file, counts_path):
    page = open_file(counts_path)
    wait_for_plot(page.locator("#fig-counts .plot"))
    collapsed_plot = page.locator("#fig-double .plot")
    assert collapsed_plot.get_attribute("data-drawn") is None
    page.locator("details.solution > summary").click()
    assert not wait_for_plot(collapsed_plot).evaluate(FIND_FIGURE_ERRORS)


def test_a_figure_takes_its_narrow_layout_and_keeps_its_slider(open_file, counts_path):
    page = open_file(counts_path)
    plot = wait_for_plot(page.locator("#fig-counts .plot"))
    wide_height = plot.bounding_box()["height"]
    page.get_by_label("second count").press("End")
    page.set_viewport_size({"width": VIEWPORT_WIDTHS["phone"], "height": 900})
    assert wait_for_plot(plot).bounding_box()["height"] == wide_height + 100
    assert plot.evaluate("plot => plot.data[0].y") == [3, 9, 4]
    expect(page.locator(".plot-slider")).to_have_text("second count = 9")


def test_after_back_a_slider_agrees_with_its_label(open_file, counts_path):
    page = open_file(counts_path)
    wait_for_plot(page.locator("#fig-counts .plot"))
    page.get_by_label("second count").press("End")
    page.locator("article").get_by_text("Another page").click()
    page.wait_for_url("**/other.html")
    page.go_back()
    plot = wait_for_plot(page.locator("#fig-counts .plot"))
    count = [1, 9][int(page.get_by_label("second count").input_value())]
    expect(page.locator(".plot-slider")).to_have_text(f"second count = {count}")
    assert plot.evaluate("plot => plot.data[0].y[1]") == count


@pytest.mark.parametrize(("device", "step"), [("laptop", 1), ("phone", 2)])
def test_many_categories_get_as_many_labels_as_fit(open_file, tmp_path, device, step):
    names = [f"G{k}" for k in range(30, 0, -1)]
    fig = figures.intervals(names, {"Model": np.eye(30)}, "Group", "Mean")
    fig.write_html(tmp_path / "figure.html")
    page = open_file(tmp_path / "figure.html", device)
    expect(page.locator(".xtick text")).to_have_text(names[::step])


def get_bar_center(page):
    bar = wait_for_plot(page.locator("#fig-counts .plot")).locator(".point").first
    box = bar.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_mouse_on_a_figure_gets_hover_text_and_scrolls_the_page(
    open_file, counts_path
):
    page = open_file(counts_path)
    page.mouse.move(*get_bar_center(page))
    expect(page.locator(".hovertext")).to_contain_text("3")
    start = page.evaluate("scrollY")
    page.mouse.wheel(0, 150)
    page.wait_for_function("start => scrollY > start + 100", arg=start)


def test_a_touch_on_a_figure_scrolls_the_page(open_file, counts_path):
    page = open_file(counts_path, "phone")
    x, y = get_bar_center(page)
    start = page.evaluate("scrollY")
    cdp_session = page.context.new_cdp_session(page)
    for offset in range(0, 200, 20):
        event_type = "touchMove" if offset else "touchStart"
        touch_points = [{"x": x, "y": y - offset}]
        cdp_session.send(
            "Input.dispatchTouchEvent",
            {"type": event_type, "touchPoints": touch_points},
        )
    page.wait_for_function("start => scrollY > start + 100", arg=start)


def test_the_buttons_above_a_page_work_on_a_phone(open_file, counts_path):
    page = open_file(counts_path, "phone")
    for button, expected_text in [
        (".primary-toggle", "Another page"),
        (".secondary-toggle", "Quick questions"),
    ]:
        page.locator(button).click()
        expect(page.locator("dialog[open]")).to_contain_text(expected_text)
        page.keyboard.press("Escape")
    page.locator(".theme-switch-button").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.locator(".article-header-buttons .search-button").click()
    expect(page.locator("dialog[open] input")).to_be_focused()


def test_the_drawer_closes_on_the_section_chosen(open_file, counts_path):
    page = open_file(counts_path, "phone")
    page.locator(".secondary-toggle").click()
    page.locator("dialog[open]").get_by_text("Quick questions").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#quick-questions > h2")).to_be_in_viewport()


def test_a_table_that_cannot_fit_says_so_until_its_end_is_seen(open_file, counts_path):
    page = open_file(counts_path, "phone")
    box = page.locator(".text_html")
    expect(box).to_contain_class("more")
    assert "Scroll" in box.evaluate("box => getComputedStyle(box, '::after').content")
    box.evaluate("box => box.scrollLeft = box.scrollWidth")
    expect(box).not_to_contain_class("more")


def test_equations_fit_when_the_font_loads_late(browser, build_directory):
    page = browser.new_page(viewport={"width": VIEWPORT_WIDTHS["phone"], "height": 900})
    pending_routes = []
    page.route("**/*.otf", lambda route: pending_routes.append(route))
    with serve_directory(build_directory / "html") as site:
        page.goto(f"{site}/chapters/beta-binomial.html", wait_until="domcontentloaded")
        expect(page.locator("div.math mjx-math").first).to_be_attached()
        page.evaluate("MathJax.startup.promise")
        assert pending_routes
        page.unroute_all()  # This releases the pending requests.
        page.wait_for_load_state()
        expand_details(page)
        assert not find_clipped_text(page, "div.math")


def test_from_disk_the_notebook_button_saves_the_notebook(open_file, counts_path):
    page = open_file(counts_path)
    wait_for_layout(page)
    with page.expect_download() as download:
        page.locator("a.download").click()
    original = counts_path.parents[1] / "_notebooks" / "counts.ipynb"
    assert download.value.suggested_filename == original.name
    assert download.value.path().read_bytes() == original.read_bytes()
