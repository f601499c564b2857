"""Every page's checks, run from its notebook. Run `make page` or `make book` first."""

import os
import re

import nbformat
import pytest
from repository import CHAPTERS, NOTEBOOKS, ROOT
from shell import start_shell

from booksite.answers import KEY_MIME_TYPE
from booksite.pages import extract_steps
from booksite.syntax import find_exercises, find_solutions
from classroom.checks import decode_values
from classroom.keys import create_answer

SEED_PATTERN = re.compile(r"(?<=random_seed=)\w+|(?<=default_rng\()\w+")
SOURCES = {name: (CHAPTERS / f"{name}.md").read_text("utf-8") for name in NOTEBOOKS}


def read_built_notebook(name):
    """Read the page's notebook from whichever build wrote it last."""
    directories = ["_build", f"_build/page/{name}"]
    paths = [ROOT / path / f"html/_notebooks/{name}.ipynb" for path in directories]
    return nbformat.read(max(filter(os.path.exists, paths), key=os.path.getmtime), 4)


def change_seeds(code, fixed_seeds):
    def change_seed(match):
        return match[0] if match[0] in fixed_seeds else f"1000 + {match[0]}"

    return SEED_PATTERN.sub(change_seed, code)


def reseed_solutions(text):
    """Map each label to its solution's code, with new seeds unless it was given one."""
    prompts = {item.get_option("label"): item.body for item in find_exercises(text)}
    cells = [step for step in extract_steps(text) if step.is_cell]
    solutions = {}
    for solution in find_solutions(text):
        code = "\n".join(c.code for c in cells if solution.contains_line(c.line))
        fixed_seeds = SEED_PATTERN.findall(prompts[solution.argument])
        solutions[solution.argument] = change_seeds(code, fixed_seeds)
    return solutions


@pytest.fixture
def run_cell(page_name, execute_page, monkeypatch, tmp_path):
    """Run code in an IPython shell that has the variables of the page's lesson."""
    monkeypatch.chdir(tmp_path)
    with start_shell(dict(execute_page(page_name).lesson)) as run_source:
        yield run_source


@pytest.mark.parametrize(
    "page_name", [name for name in NOTEBOOKS if find_exercises(SOURCES[name])]
)
def test_checks_accept_correct_answers_and_identify_mistakes(page_name, run_cell):
    cells = read_built_notebook(page_name).cells
    solutions = [
        cell.metadata.solution for cell in cells if "solution" in cell.metadata
    ]
    reseeded_code = reseed_solutions(SOURCES[page_name])
    (setup,) = {cell.source for cell in cells if "classroom.start(" in cell.source}

    # Each solution starts from the lesson alone, as it must if only it is released.
    reseeded_keys = {}
    for solution in solutions:
        run_cell(setup)
        captured = run_cell(f"%%solution\n{reseeded_code[solution.label]}\npass")
        assert "This solution raised" not in captured.stdout, captured.stdout
        bundles = [output.data for output in captured.outputs]
        keys = [bundle[KEY_MIME_TYPE] for bundle in bundles if KEY_MIME_TYPE in bundle]
        reseeded_keys[solution.label] = keys

    for cell in cells:
        if cell.cell_type == "code" and "answer" in cell.metadata:
            run_cell(cell.source)
    for solution in solutions:
        pairs = zip(solution["keys"], reseeded_keys[solution.label], strict=True)
        for index, (key, reseeded_key) in enumerate(pairs):
            assert_verdicts(run_cell, solution.label, index, key, reseeded_key)


def assert_verdicts(run_cell, label, index, key, reseeded_key):
    """Check the verdicts on the answer at `index` of the exercise `label`."""
    name = key["name"]

    def get_verdict(target=None):
        if target:
            run_cell(f"{name} = {create_answer(key, target)!r}")
        return run_cell(f"%check {label}").stdout.splitlines()[index]

    assert get_verdict().startswith(f"✗ {name} is not set yet")
    values = decode_values(key)
    for target in values["right"]:
        assert get_verdict(target) == f"✓ {name} is right."
    reseeded = decode_values(reseeded_key)["right"][0]
    assert get_verdict(reseeded).startswith("✓"), (
        f"With other seeds, {name} is {reseeded['value']}, "
        f"but the check expects {values['right']}"
    )
    for mistake in values["mistakes"]:
        verdict = get_verdict(mistake)
        assert verdict.startswith("✗")
        assert verdict.endswith(mistake["message"])
