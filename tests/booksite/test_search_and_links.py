"""Search, and the links from the pages to the reference and from the glossary."""

import functools
import re
from itertools import takewhile

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import monsters


def read_article(build_directory, page):
    text = (build_directory / "html" / f"{page}.html").read_text(encoding="utf-8")
    return BeautifulSoup(text, "html.parser").article


def run_search(open_file, site, query):
    """Search from disk as a reader does, and return the list of results."""
    page = open_file(site / "search.html")
    page.locator(".bd-search-container input").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator("#search-status")).to_contain_text(query)
    return page.locator("#search-results li")


def get_result_urls(results):
    return [link.get_attribute("href") for link in results.locator("a").all()]


@pytest.mark.parametrize(
    ("query", "first_url", "lesson"),
    [
        ("negative binomial", "glossary.html#term-negative-binomial", "gamma-poisson"),
        ("DAG", "glossary.html#term-", "causes"),
        ("ZINB", "glossary.html#term-", "hurdles"),
        ("Likert", "", "ordered-intercepts"),
        ("overdispersed", "glossary.html#term-over-dispersion", "over-dispersion"),
        ("rhat", "glossary.html#term-R-hat", "computation"),
        ("hierarchical", "", "multilevel"),
        ("monks", "zero-inflation.html", "zero-inflation"),
        ("coeftab", "reference.html#monsters.coeftab", "reference"),
    ],
)
def test_a_term_finds_its_entry_and_its_lesson(
    open_file, build_directory, query, first_url, lesson
):
    results = run_search(open_file, build_directory / "html", query)
    urls = get_result_urls(results)
    assert first_url in urls[0]
    assert any(url.startswith(f"chapters/{lesson}.html") for url in urls[:8])
    expect(results.filter(has_not=results.page.locator("mark"))).to_have_count(0)


@pytest.mark.parametrize(
    ("query", "expected_urls"),
    [
        ("Poisson", ["chapters/counts.html#counts"]),
        ("what is a negative count", ["chapters/counts.html#quick-questions"]),
        ("whole numbers", ["index.html#term-count"]),
        ("pd.DataFrame", ["chapters/counts.html#counts"]),
        ("read_csv", []),  # in folded code
        ("secretword", []),  # in a solution
        ("<b>(", []),
    ],
)
def test_search_links_to_the_section_that_shows_the_query(
    open_file, counts_path, query, expected_urls
):
    results = run_search(open_file, counts_path.parents[1], query)
    assert get_result_urls(results) == expected_urls


def test_the_glossary_and_a_pages_title_rank_above_mentions(open_file, counts_path):
    page = open_file(counts_path.with_name("other.html"))
    page.locator(".search-button-field").first.click()
    page.keyboard.type("counts")
    page.keyboard.press("Enter")
    results = page.locator("#search-results li")
    expect(results.first).to_contain_text("A whole number of events.")
    expect(results.nth(1).locator("a")).to_have_text("Counts")


def test_the_search_icon_does_not_overlap_the_query(open_file, counts_path):
    page = open_file(counts_path.parents[1] / "search.html")
    form = page.locator(".bd-search-container form")
    icon = form.locator("i").bounding_box()
    field = form.locator("input")
    padding = field.evaluate("field => parseFloat(getComputedStyle(field).paddingLeft)")
    assert icon["x"] + icon["width"] < field.bounding_box()["x"] + padding


def test_a_snippet_is_prose_with_the_match_marked(open_file, counts_path):
    snippet = run_search(open_file, counts_path.parents[1], "total").locator("p")
    expect(snippet).to_have_text("The total is 8.0, with λ > 0.")
    expect(snippet.locator("mark")).to_have_text("total")


def test_a_helper_is_linked_where_it_is_visible(tiny_book):
    usage = "Call `{0}`.\n\n```python\n{0}()\n```\n"
    dropdown = f":::{{dropdown}} More\n{usage.format('load')}{usage.format('quap')}:::"
    entries = "```{py:function} monsters.load\n```\n```{py:function} monsters.quap\n```"
    tiny_book.replace_text(
        "chapters/instructors.md", "A secretplan", f"{entries}\nA plan"
    )
    tiny_book.replace_text(
        "index.md", "The tests", f"{dropdown}\n\n{usage.format('load')}\nThe tests"
    )
    tiny_book.run("book")
    page = read_article(tiny_book.directory / "_build", "index")
    links = page.select("a[href*='#monsters.']")
    assert [link.text for link in links] == ["quap", "quap", "load", "load"]
    assert not page.select("details a[href$='load']")


def test_a_helpers_first_mention_and_first_call_lead_to_its_entry(
    build_directory, book_page
):
    page = read_article(build_directory, book_page)
    for name in [] if book_page == "chapters/reference" else monsters.__all__:
        prose = page.select("code.literal:not(:is(h1, h2, h3, h4, summary) *)")
        if mentions := [c for c in prose if c.text.partition("(")[0] == name]:
            first = min(mentions, key=lambda code: bool(code.find_parent("details")))
            assert first.find_parent("a"), name
        for selector in ["pre:not(.output pre)", "pre:not(details pre, .output pre)"]:
            code = "\n".join(cell.text for cell in page.select(f".cell {selector}"))
            if re.search(rf"(?<![\w.]){name}\(", code):
                assert page.select_one(f"{selector} a[href$='.{name}']"), name


def normalize_term(text):
    return re.sub(r"[\W_]", "", text.lower())


def test_each_glossary_entry_leads_to_a_section_that_uses_its_term(build_directory):
    read_page = functools.cache(functools.partial(read_article, build_directory))
    for term in read_page("chapters/glossary").select("dl.glossary > dt:not(dt + dt)"):
        link = term.find_next_sibling("dd").select("a:has(> .std-ref)")[-1]
        page_name, _, element_id = link["href"].partition(".html#")
        target = read_page(f"chapters/{page_name}").find(id=element_id)
        section = target if target.name == "section" else target.find_parent("section")
        synonyms = takewhile(lambda tag: tag.name == "dt", term.find_next_siblings())
        names = [normalize_term(tag.text) for tag in [term, *synonyms]]
        assert any(name in normalize_term(section.text) for name in names), names
