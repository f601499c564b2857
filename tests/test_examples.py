"""Each example in the reference runs when it is pasted, with nothing else defined."""

import doctest
import pkgutil
import re

import pytest
from repository import ROOT

import monsters
from monsters import figures

REFERENCE = (ROOT / "chapters" / "reference.md").read_text(encoding="utf-8")
DOCUMENTED_OBJECTS = re.findall(
    r"auto(function|method|class|data|exception):: (\S+)", REFERENCE
)
NAMES_WITH_EXAMPLES = [
    name
    for directive, name in DOCUMENTED_OBJECTS
    if directive not in ("data", "exception")
]
NAMES_WITH_EXAMPLES += [
    f"monsters.figures.{name}" for name in figures.__all__ if name.islower()
]


def test_the_reference_lists_every_public_name():
    assert set(monsters.__all__) <= {
        name.rpartition(".")[2] for _, name in DOCUMENTED_OBJECTS
    }


@pytest.mark.parametrize("name", NAMES_WITH_EXAMPLES)
def test_an_example_needs_nothing_but_itself(name):
    text = pkgutil.resolve_name(name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example
    )
    assert result.attempted > 0
    assert result.failed == 0
