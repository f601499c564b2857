"""What only a new interpreter can show. It starts slowly, so the tests share one."""

import json
import os
import sys

import bambi as bmb
import pytest
from pytest import approx
from repository import run_command

from monsters import load, loo, ordered_logit, sample

SCRIPT = """
import doctest, inspect, json, sys
import bambi as bmb, formulae, pymc, xarray as xr

def list_attributes():
    for name, module in list(sys.modules.items()):
        if name.split(".")[0] in ("bambi", "formulae", "pymc"):
            for key, value in list(vars(module).items()):
                yield (name, key), value
                if inspect.isclass(value) and value.__module__ == name:
                    yield from (((key, k), v) for k, v in vars(value).items())

before = dict(list_attributes())
from monsters import figures, load, loo, ordered_logit, quap, sample, waic
after = dict(list_attributes())
added = [key for key in after if key[0] in ("Formula", "Model") and key not in before]
changed = [key for key in before if after[key] is not before[key]]
results = {"replaced": sorted(added) + changed}

import plotly.io
results["renderer"] = plotly.io.renderers.default

example = doctest.DocTestParser().get_doctest(load.__doc__, {}, "load", None, 0)
runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
results["example"] = runner.run(example)

family = ordered_logit(["Low", "Medium", "High"])
model = bmb.Model("weighted(Sat, Freq) ~ Infl + Cont", load("housing"), family)
results["LOO"] = loo(model, xr.load_datatree("fit.nc"))["LOO"]

waic(model, quap(model))
loo(model, sample(model))
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("work")
    cache = tmp_path_factory.mktemp("compiled")
    family = ordered_logit(["Low", "Medium", "High"])
    model = bmb.Model("weighted(Sat, Freq) ~ Infl + Cont", load("housing"), family)
    idata = sample(model, random_seed=1)
    idata.to_netcdf(directory / "fit.nc")
    env = {"PLOTLY_RENDERER": "colab", "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    stdout = run_command(
        sys.executable, "-c", SCRIPT, cwd=directory, env=os.environ | env
    )
    return json.loads(stdout.splitlines()[-1]) | {
        "LOO when saved": loo(model, idata)["LOO"],
        "compiled": [path for path in cache.rglob("*") if path.is_file()],
    }


def test_only_the_documented_functions_are_replaced(first_run):
    assert first_run["replaced"] == [
        ["Formula", "__new__"],
        ["Model", "__new__"],
        ["bambi.interpret.effects", "resolve_target"],
    ]


def test_the_renderer_that_plotly_picks_is_kept(first_run):
    assert first_run["renderer"] == "colab"


def test_the_example_of_loading_runs_alone(first_run):
    failed, attempted = first_run["example"]
    assert failed == 0 < attempted


def test_a_sampled_fit_of_text_ratings_opens(first_run):
    assert first_run["LOO"] == approx(first_run["LOO when saved"])


def test_a_first_fit_compiles_nothing(first_run):
    assert first_run["compiled"] == []
