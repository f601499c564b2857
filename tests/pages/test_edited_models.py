"""A reader changes a model in a notebook, and the rest of the notebook still runs."""

import pytest

# The edits concern the Trolley coefficients, so skip the slow fits and the refits.
FAST_EDITS = {
    " + (1|story)": "",
    " + (1|case)": "",
    ', by="dept", reloo=True': ', "dic"',
}
FAST_EDITS |= {'comparison[["LOO", "dLOO", "dSE"]]': "comparison"}

EDITS = {
    "monotonic-effects": [
        {"~ mo(age)": "~ mo(age) + tobgp"},
        {"~ mo(age)": "~ mo(age) + alcgp", "sigma=3)}": "sigma=1)}"},
        {', ("Categories", "age", 3)': ""},
    ],
    "causes": [
        {'"mo(edu) + male + age"': '"mo(edu) + age"'},
        {'"mo(edu) + male + age"': '"edu + male * age"'},
        {"mu=0, sigma=1)": "mu=0, sigma=0.5)"},
    ],
    "multilevel": [
        FAST_EDITS | {" + contact:intention": "", "sigma=1.5)": "sigma=0.5)"},
        FAST_EDITS | {'features = "': 'features = "story + '},
    ],
}


@pytest.mark.parametrize(
    ("name", "edit"), [(name, edit) for name in EDITS for edit in EDITS[name]]
)
def test_the_lesson_follows_an_edit(run_edited_page, name, edit):
    assert run_edited_page(name, edit)["fits"], "The lesson did not run."
