"""The lectures' decks, at a projector's size, and the code and claims on them."""

import re
import shutil

import pytest
from browsing import FIND_FIGURE_ERRORS, wait_for_plot
from playwright.sync_api import expect
from repository import ROOT

from classroom.slides import write_slides

LECTURES = sorted(path.stem for path in ROOT.glob("slides/*.md"))
HAS_OVERFLOW = """body => [body, ...body.querySelectorAll("pre")].some(box =>
  box.scrollHeight > box.clientHeight + 2 || box.scrollWidth > box.clientWidth + 2)"""


@pytest.fixture(scope="module")
def deck_directory(build_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("slides")
    write_slides(ROOT / "slides", build_directory / "html", directory)
    return directory


@pytest.mark.parametrize("name", LECTURES)
def test_every_slide_fits_and_its_figure_works_offline(open_file, deck_directory, name):
    page = open_file(deck_directory / f"{name}.html")
    page.set_viewport_size({"width": 1920, "height": 1080})
    expect(page.locator("mjx-merror, .math:not(:has(mjx-container))")).to_have_count(0)
    assert page.locator("section:has(h2:text('Vote')) ol").count()
    assert page.locator(".plot-slider").count()
    for slide in page.locator(".slides > section").all():
        expect(slide).to_contain_class("present")
        assert slide.locator(".notes").text_content().strip()
        for plot in slide.locator(".plot").all():
            assert not wait_for_plot(plot).evaluate(FIND_FIGURE_ERRORS)
        for slider in slide.locator("input").all():
            before = plot.evaluate("plot => JSON.stringify(plot.data)")
            slider.click(position={"x": 5, "y": 15})
            assert plot.evaluate("plot => JSON.stringify(plot.data)") != before
        assert not slide.locator(".slide-body").evaluate(HAS_OVERFLOW), (
            slide.text_content()
        )
        page.keyboard.press("ArrowRight")


def test_the_speakers_notes_open_from_disk(open_file, deck_directory):
    page = open_file(deck_directory / "index.html")
    page.get_by_role("link").first.click()
    page.wait_for_function("window.Reveal?.isReady()")
    with page.expect_popup() as popup:
        page.keyboard.press("s")
    notes = page.locator(".notes").first.text_content().strip()
    expect(popup.value.locator(".speaker-controls-notes")).to_contain_text(notes)


def test_the_speakers_slider_and_the_projectors_move_together(
    open_file, counts_path, tmp_path
):
    source = shutil.copytree(
        ROOT / "slides", tmp_path / "slides", ignore=shutil.ignore_patterns("*.md")
    )
    (source / "talk.md").write_text("## Talk\n\n![](#fig-counts)\n")
    write_slides(source, counts_path.parents[1], tmp_path / "decks")
    projector = open_file(tmp_path / "decks" / "talk.html")
    plot = wait_for_plot(projector.locator(".plot"))
    projector.locator("input").fill("1")
    projector.locator("input").blur()
    with projector.expect_popup() as popup:
        projector.keyboard.press("s")
    preview = popup.value.frame_locator("#current-slide iframe")
    expect(preview.locator(".plot-slider")).to_have_text("second count = 9")

    preview.locator("input").press("Home")
    expect(projector.locator(".plot-slider")).to_have_text("second count = 1")
    assert plot.evaluate("plot => plot.data[0].y") == [3, 1, 4]
    projector.locator("input").press("End")
    expect(preview.locator(".plot-slider")).to_have_text("second count = 9")


@pytest.mark.parametrize(
    "markup", ["![](#fig-gone)", "[](#ex-gone)", "![](#ex-double)"]
)
def test_a_missing_label_is_reported_and_deletes_no_deck(
    built_tiny_book, tmp_path, markup
):
    (tmp_path / "talk.md").write_text(
        f"# Talk\n\n![](#fig-counts)\n\n---\n\n{markup}\n"
    )
    (tmp_path / "decks").mkdir()
    with pytest.raises(SystemExit, match=r"talk.md, slide 2: .* labelled #\w+-\w+"):
        write_slides(
            tmp_path, built_tiny_book.directory / "_build/html", tmp_path / "decks"
        )
    assert (tmp_path / "decks").exists()


def run_lecture_code(name):
    """Run a lecture's code, and yield the fit that each block leaves."""
    text = (ROOT / "slides" / f"{name}.md").read_text(encoding="utf-8")
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, namespace)
        yield namespace["idata"].posterior


def test_the_code_on_the_slides_finds_what_they_say():
    (trolley,) = run_lecture_code("1-ratings")
    (monks,) = run_lecture_code("2-zeros")
    assert (trolley["contact:intention"] < trolley["action:intention"]).all()
    assert monks["p_Intercept"].min() < -1.39 < monks["p_Intercept"].max()  # p = 0.2
    poisson, gamma, negbin = (
        posterior["mf"].quantile(0.945)
        for posterior in run_lecture_code("3-over-dispersion")
    )
    assert poisson < negbin < 0 < gamma
