"""Pages as a browser prints them, and the whole book as one PDF."""

import json
import re
import shutil
import sys
import unicodedata
from io import BytesIO

import pytest
from browsing import expand_details, wait_for_plot
from bs4 import BeautifulSoup
from playwright.sync_api import expect
from pypdf import PdfReader
from repository import run_command

from booksite.pdf import PDF_FILENAME, iterate_pages

PDF_MODULE = "booksite.pdf"


def normalize_text(text):
    """Keep what survives a PDF's line breaks and ligatures."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", text).lower())


def extract_page_texts(pdf):
    return [
        normalize_text(page.extract_text()) for page in PdfReader(BytesIO(pdf)).pages
    ]


def read_axis_titles(site):
    """Return the title of each figure's first x axis, by the key of its .plot."""
    titles = {}
    for script in site.glob("_static/figures/**/*.js"):
        entries = script.read_text().partition("...window.bookFigures,")[2]
        for key, figure in json.loads("{" + entries.rstrip(";\n")).items():
            title = figure["layout"].get("xaxis", {}).get("title", {}).get("text", "")
            titles[key] = normalize_text(
                BeautifulSoup(f"<p>{title}", "html.parser").text
            )
    return titles


def read_bookmarks(site):
    def flatten_outline(outline):
        for item in outline:
            yield from flatten_outline(item) if isinstance(item, list) else [item.title]

    outline = PdfReader(site / PDF_FILENAME).outline
    return [normalize_text(title) for title in flatten_outline(outline)]


def read_headings(site):
    return ["contents"] + [
        normalize_text(heading.text)
        for _, page in iterate_pages(site)
        for heading in page.select("article :is(h1, h2, h3, h4)")
    ]


def assert_printed_whole(page, page_texts, titles):
    """Check each figure, on one page with its caption, and each line of code."""
    for figure in page.select("figure:has(.plot)"):
        caption = normalize_text(figure.figcaption.text.partition("\\(")[0])
        title = titles[figure.select_one(".plot")["data-figure"]]
        (text,) = [text for text in page_texts if caption in text]
        assert title in text.replace(caption, ""), caption
    full_text = "".join(page_texts)
    for code in page.select("article pre:not(details.hide pre)"):
        for line in code.text.splitlines():
            assert normalize_text(line) in full_text, line


@pytest.mark.parametrize(
    ("name", "theme", "device"),
    [("hurdles", "dark", "phone"), ("side-by-side", "light", "laptop")],
)
def test_a_page_prints_whole_without_scrolling(
    open_file, build_directory, name, theme, device
):
    path = build_directory / "html" / "chapters" / f"{name}.html"
    page = open_file(path, device)
    page.emulate_media(color_scheme=theme)
    expect(page.locator("html")).to_have_attribute("data-theme", theme)
    expand_details(page)
    page.evaluate(
        """addEventListener("beforeprint", () => window.textColors = [
             getComputedStyle(document.body).color,
             ...[...document.querySelectorAll(".xtick text")].map(t => t.style.fill)
           ])"""
    )
    page_texts = extract_page_texts(page.pdf(format="Letter"))
    source = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    assert_printed_whole(source, page_texts, read_axis_titles(build_directory / "html"))
    (text_color,) = set(page.evaluate("textColors"))
    assert max(map(int, re.findall(r"\d+", text_color))) < 60

    expect(page.locator("html")).to_have_attribute("data-theme", theme)


def test_a_page_prints_only_what_the_reader_has_opened(open_file, counts_path):
    page = open_file(counts_path)
    wait_for_plot(page.locator("#fig-counts .plot"))
    text = "".join(extract_page_texts(page.pdf()))
    assert re.search(r"canacountbenegative\d*exercises", text)
    assert "doubleeachcount" in text
    assert not re.search("hint|multiply|solution|secret|readcsv", text)

    page.locator("details.solution > summary").click()
    text = "".join(extract_page_texts(page.pdf()))
    assert "secretword" in text
    assert "secretcaption" in text
    assert "multiply" not in text


def test_a_table_that_scrolls_on_screen_prints_to_its_last_column(
    open_file, counts_path
):
    assert "column19" in "".join(
        extract_page_texts(open_file(counts_path).pdf(format="A4"))
    )


def test_the_pdf_has_every_figure_and_its_contents_give_true_pages(
    chromium, build_directory, tmp_path
):
    site = shutil.copytree(build_directory / "html", tmp_path / "html")
    run_command(sys.executable, "-m", PDF_MODULE, site, cwd=tmp_path)
    page_texts = extract_page_texts((site / PDF_FILENAME).read_bytes())
    titles = read_axis_titles(site)
    assert read_bookmarks(site) == read_headings(site)
    contents = "".join(page_texts[1:5])
    for url, page in iterate_pages(site):
        assert_printed_whole(page, page_texts, titles)
        title = normalize_text(page.article.h1.text)
        number = int(re.search(rf"{title}(\d+?)(?=[a-z]|11\d)", contents)[1])
        # The running head and the page's number come first, and then its heading.
        assert page_texts[number - 1].startswith(f"{title}{number}{title}")
        button = (site / url).parent / page.select_one("a.pdf")["href"]
        assert button.samefile(site / PDF_FILENAME)


def test_the_student_pdf_has_no_solutions(chromium, tiny_book):
    texts = {}
    for edition, site in [("book", "_build/html"), ("student", "_build/student/html")]:
        tiny_book.run(edition)
        tiny_book.run(site, module=PDF_MODULE)
        texts[edition] = "".join(
            extract_page_texts((tiny_book.directory / site / PDF_FILENAME).read_bytes())
        )
        assert "doubleeachcount" in texts[edition]
        assert "multiply" in texts[edition]  # the hint
    assert "secretword" in texts["book"] and "secret" not in texts["student"]


def test_the_pdfs_bookmarks_and_button_and_its_deletion(open_file, tiny_book):
    site = tiny_book.directory / "_build" / "html"
    tiny_book.run("book")
    tiny_book.run("_build/html", module=PDF_MODULE)
    assert read_bookmarks(site) == read_headings(site)

    page = open_file(site / "chapters/counts.html", "phone")
    buttons = page.locator(".page-links a")
    expect(buttons).to_have_text(["Notebook", "Package", "PDF"], use_inner_text=True)
    for button in page.locator(".bd-header-article :is(a, button):visible").all():
        expect(button).to_be_in_viewport(ratio=1)

    tiny_book.replace_text("chapters/counts.md", "Negated", "Turned round")
    tiny_book.run("book")
    assert not (site / PDF_FILENAME).exists()
    assert not [
        path for path in site.rglob("*.html") if PDF_FILENAME in path.read_text()
    ]
