"""Time this project beside its peers, and print the tables in docs/performance.md.

`python benchmarks/run.py [fits] [multilevel] [nuts] [book] [families]` runs the parts
named, or all. `PART:ROW`, such as `multilevel:zinb`, runs one row, and `--list` lists
them. It needs Linux, 12 GB of memory and an otherwise idle machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from myst_nb.core.read import read_myst_markdown_notebook
from tables import print_header, print_row

ROOT = Path(__file__).parents[1]
FAMILIES = [
    "ordered_logit",
    "ordered_probit",
    "zero_inflated_poisson",
    "negative_binomial",
    "gamma_poisson",
    "hurdle_negative_binomial",
    "beta_binomial",
]
STEPS = ["quap", "sample", "loo", "effects", "predictive_check", "predict"]
SMALL_ROW_COUNT = 100
MEDIUM_ROW_COUNT = 10_000
LARGE_ROW_COUNT = 100_000
ONE_FACTOR_GROUP_COUNTS = {240: 60, 400: 40, 600: 20}  # by number of rows
TWO_FACTOR_ROW_COUNT = 360

# The largest accepted difference from a peer's answer, in the answer's units.
TROLLEY_DEVIANCE_TOLERANCE = 1.5
LOO_TOLERANCE = 0.5
PARETO_K_TOLERANCE = 1e-6
QUAP_SLOPE_TOLERANCE = 0.001
SAMPLE_SLOPE_TOLERANCE = 0.005
CLMM_SLOPE_TOLERANCE = 0.05
# The same for slopes, in the peer's standard errors.
SAME_MODEL_TOLERANCE = 0.25
NESTED_MODEL_TOLERANCE = 2
# The same for standard errors, as a proportion of the peer's.
STANDARD_ERROR_TOLERANCE = 0.15


@dataclass(frozen=True)
class Result:
    duration: float  # seconds
    peak_memory: float | None  # megabytes, or None for R, where it is not measured
    values: Sequence[float] = ()
    standard_errors: Sequence[float] = ()


@dataclass(frozen=True)
class Part:
    """A table: its columns, and by name the functions that print its rows."""

    columns: list[str]
    rows: dict[str, Callable[[], None]]


def measure_process(
    arguments: list[str], directory: Path = ROOT, one_core: bool = False
) -> tuple[Result, str]:
    """Measure a fresh Python process with empty caches, and return its output too."""
    cores = os.sched_getaffinity(0)
    if one_core:
        cores = {min(cores)}
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={cache_directory}",
            "NUMBA_CACHE_DIR": cache_directory,
            "XDG_CACHE_HOME": cache_directory,
            "MONSTERS_PROGRESS": "0",
            "PYTHONPATH": str(directory / "code"),
        }
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=directory,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        duration = time.perf_counter() - start
    if status:
        raise SystemExit(f"This command failed: python {' '.join(arguments)}")
    return Result(duration, usage.ru_maxrss / 1024), output


@cache
def run_job(*arguments: str | int) -> Result:
    """Run one of the jobs in jobs.py, whose duration excludes imports."""
    result, output = measure_process(["benchmarks/jobs.py", *map(str, arguments)])
    return replace(result, **json.loads(output.splitlines()[-1]))


def run_r_job(*arguments: str | int) -> Result:
    return replace(run_job(*arguments), peak_memory=None)


@cache
def has_r() -> bool:
    """Return whether R is installed with both peer packages, and say so if not."""
    command = ["Rscript", "-e", "library(ordinal); library(glmmTMB)"]
    if (
        shutil.which("Rscript")
        and subprocess.call(command, stderr=subprocess.DEVNULL) == 0
    ):
        return True
    print("Skipping R's rows: they need Rscript, ordinal and glmmTMB.", file=sys.stderr)
    return False


def format_significant(value: float, digits: int) -> str:
    """Format a positive value to `digits` significant digits, with no exponent."""
    rounded = float(f"{value:.{digits}g}")
    decimal_count = max(0, digits - 1 - int(np.floor(np.log10(rounded))))
    return f"{rounded:,.{decimal_count}f}"


def format_ratio(numerator: Result, denominator: Result) -> str:
    """Format a ratio of durations to two digits, which is all that one run supports."""
    return format_significant(numerator.duration / denominator.duration, 2)


def format_cost(result: Result) -> str:
    duration = f"{format_significant(result.duration, 3)} s"
    if result.peak_memory is None:
        return duration
    return f"{duration}, {result.peak_memory:,.0f} MB"


def print_comparison(
    description: str, result: Result, peer: str, peer_result: Result
) -> None:
    ratio = f"{format_ratio(peer_result, result)} x"
    print_row(description, format_cost(result), peer, format_cost(peer_result), ratio)


def compare_values(
    description: str, result: Result, peer: str, peer_result: Result, tolerance: float
) -> None:
    """Check that two answers differ by at most `tolerance`, and print their row."""
    np.testing.assert_allclose(
        result.values, peer_result.values, atol=tolerance, err_msg=description
    )
    print_comparison(description, result, peer, peer_result)


def assert_slopes_agree(
    description: str, result: Result, peer_result: Result, tolerance: float
) -> None:
    """Check that slopes agree within `tolerance` of the peer's standard errors."""
    differences = np.abs(np.subtract(result.values, peer_result.values))
    z_scores = differences / np.asarray(peer_result.standard_errors)
    np.testing.assert_array_less(z_scores, tolerance, err_msg=description)


def compare_slopes(
    description: str, result: Result, peer: str, peer_result: Result
) -> None:
    """Check that two fits agree in slopes and standard errors, and print their row."""
    assert_slopes_agree(description, result, peer_result, SAME_MODEL_TOLERANCE)
    np.testing.assert_allclose(
        result.standard_errors,
        peer_result.standard_errors,
        rtol=STANDARD_ERROR_TOLERANCE,
        err_msg=description,
    )
    print_comparison(description, result, peer, peer_result)


def benchmark_trolley() -> None:
    methods = {"table": "`sample`", "rows": "`sample` on 9,930 rows", "nuts": "`fit`"}
    for method, label in methods.items():
        description = f"`m11_3` by {label}, and its LOO"
        result = run_job("trolley", method)
        peer_result = run_job("stock_trolley")
        compare_values(
            description, result, "stock", peer_result, TROLLEY_DEVIANCE_TOLERANCE
        )


def benchmark_clmm() -> None:
    if "MONSTERS_OUTSIDE_DATA" not in os.environ:
        print("Skipping clmm's row: it needs MONSTERS_OUTSIDE_DATA.", file=sys.stderr)
    elif has_r():
        description = r"`sample`, Trolley with `(1\|id) + (1\|story)`"
        result = run_job("multilevel_trolley", "monsters")
        peer_result = run_r_job("multilevel_trolley", "r")
        compare_values(
            description, result, "R `clmm`", peer_result, CLMM_SLOPE_TOLERANCE
        )


def benchmark_quap(family: str, peer: str) -> None:
    if peer == "statsmodels":
        peer_result = run_job("statsmodels_zip", LARGE_ROW_COUNT)
    elif has_r():
        peer_result = run_r_job("r_family", family, LARGE_ROW_COUNT)
    else:
        return
    description = f"`quap`, `{family}`, {LARGE_ROW_COUNT:,} rows"
    result = run_job("step", family, LARGE_ROW_COUNT, "quap")
    compare_values(description, result, peer, peer_result, QUAP_SLOPE_TOLERANCE)


def benchmark_loo() -> None:
    description = f"`loo`, `ordered_logit`, {MEDIUM_ROW_COUNT:,} rows"
    result = run_job("step", "ordered_logit", MEDIUM_ROW_COUNT, "loo")
    peer_result = run_job("step", "ordered_logit", MEDIUM_ROW_COUNT, "az.loo")
    compare_values(description, result, "`az.loo`", peer_result, LOO_TOLERANCE)


def benchmark_evaluator() -> None:
    description = "`m11_3` by `sample` with the NumPy evaluator, and its LOO"
    result = run_job("trolley", "table")
    peer_result = run_job("compiled_trolley")
    compare_values(description, result, "compiled", peer_result, LOO_TOLERANCE)


def benchmark_psis() -> None:
    description = "Pareto smoothing in blocks, on one thread"
    result = run_job("psis", "monsters")
    peer_result = run_job("psis", "arviz")
    compare_values(description, result, "ArviZ's", peer_result, PARETO_K_TOLERANCE)


def benchmark_one_factor(row_count: int) -> None:
    group_count = ONE_FACTOR_GROUP_COUNTS[row_count]
    description = f"`sample`, one factor, {row_count} rows in {group_count} groups"
    result = run_job("one_factor", "monsters", row_count, group_count)
    peer_result = run_job("one_factor", "bambi", row_count, group_count)
    compare_slopes(description, result, "stock", peer_result)
    if has_r():
        peer_result = run_r_job("one_factor", "r", row_count, group_count)
        compare_slopes(description, result, "R `glmmTMB`", peer_result)


def benchmark_two_factors() -> None:
    description = f"`sample`, two factors, three formulas, {TWO_FACTOR_ROW_COUNT} rows"
    result = run_job("two_factors", "monsters", TWO_FACTOR_ROW_COUNT)
    peer_result = run_job("two_factors", "bambi", TWO_FACTOR_ROW_COUNT)
    compare_slopes(description, result, "stock", peer_result)


def benchmark_zinb() -> None:
    description = "`sample`, the biochemists' ZINB, five predictors in both parts"
    result = run_job("biochemists", "zero_inflated_negative_binomial")
    peer_result = run_job("biochemists", "negative_binomial")
    assert_slopes_agree(description, result, peer_result, NESTED_MODEL_TOLERANCE)
    ratio = f"{format_ratio(result, peer_result)} times as long"
    print_row(
        description,
        format_cost(result),
        "`negative_binomial`",
        format_cost(peer_result),
        ratio,
    )


def benchmark_nuts(family: str) -> None:
    description = f"`sample`, `{family}`, {MEDIUM_ROW_COUNT:,} rows"
    result = run_job("step", family, MEDIUM_ROW_COUNT, "sample")
    peer_result = run_job("step", family, MEDIUM_ROW_COUNT, "fit")
    compare_values(description, result, "`fit`", peer_result, SAMPLE_SLOPE_TOLERANCE)


def benchmark_build() -> None:
    """Build a copy of the book, so that the checkout's own build is unchanged."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "book")
        shutil.copytree(ROOT, directory, ignore=shutil.ignore_patterns(".*", "_build"))

        def measure_build(description: str) -> None:
            result, _ = measure_process(["-m", "booksite", "book"], directory)
            ratio = format_ratio(result, run_job("stock_trolley"))
            print_row(description, format_cost(result), ratio)

        measure_build("the whole book")
        measure_build("again, with no edit")
        with (directory / "chapters" / "over-dispersion.md").open("a") as page:
            page.write("\n```{code-cell} ipython3\n1 + 1\n```\n")
        measure_build("after adding a cell to one page")


def benchmark_notebook(page: Path) -> None:
    """Run all code cells of `page`, solutions included, as a script in IPython."""
    notebook = read_myst_markdown_notebook(page.read_text(encoding="utf-8"))
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    arguments = ["-m", "IPython", "-c", "\n".join(sources)]
    result, _ = measure_process(arguments, one_core=True)
    print_row(f"`{page.stem}` alone, on one core", format_cost(result), "")


def benchmark_families(row_count: int) -> None:
    for family in FAMILIES:
        results = [run_job("step", family, row_count, step) for step in STEPS]
        print_row(f"`{family}`", f"{row_count:,}", *map(format_cost, results))


def build_parts() -> dict[str, Part]:
    comparison_columns = ["work", "monsters", "peer", "peer's cost", "ratio"]
    quap_peers = {
        "ordered_logit": "R `clm`",
        "zero_inflated_poisson": "statsmodels",
        "beta_binomial": "R `glmmTMB`",
        "zero_inflated_negative_binomial": "R `glmmTMB`",
    }
    quap_rows = {
        family: partial(benchmark_quap, family, peer)
        for family, peer in quap_peers.items()
    }
    one_factor_rows = {
        f"one_factor_{row_count}": partial(benchmark_one_factor, row_count)
        for row_count in ONE_FACTOR_GROUP_COUNTS
    }
    notebook_rows = {
        page.stem: partial(benchmark_notebook, page)
        for page in sorted(ROOT.glob("chapters/*.md"))
        if "\n```{code-cell}" in page.read_text(encoding="utf-8")
    }
    return {
        "fits": Part(
            comparison_columns,
            {
                "trolley": benchmark_trolley,
                "clmm": benchmark_clmm,
                **quap_rows,
                "loo": benchmark_loo,
                "evaluator": benchmark_evaluator,
                "psis": benchmark_psis,
            },
        ),
        "multilevel": Part(
            comparison_columns,
            {
                **one_factor_rows,
                "two_factors": benchmark_two_factors,
                "zinb": benchmark_zinb,
            },
        ),
        "nuts": Part(
            comparison_columns,
            {family: partial(benchmark_nuts, family) for family in FAMILIES},
        ),
        "book": Part(
            ["work", "time, largest process", "proportion of stock's time"],
            {"build": benchmark_build, **notebook_rows},
        ),
        "families": Part(
            ["family", "rows", *(f"`{step}`" for step in STEPS)],
            {
                str(count): partial(benchmark_families, count)
                for count in (SMALL_ROW_COUNT, MEDIUM_ROW_COUNT, LARGE_ROW_COUNT)
            },
        ),
    }


def main() -> None:
    parts = build_parts()
    row_names = [f"{name}:{row}" for name, part in parts.items() for row in part.rows]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART[:ROW]")
    parser.add_argument("--list", action="store_true", help="list the rows, and exit")
    arguments = parser.parse_args()
    if arguments.list:
        print(*row_names, sep="\n")
        return
    selected = set(arguments.names or parts)
    if unknown := selected - {*parts, *row_names}:
        parser.error(f"unknown: {sorted(unknown)}. --list gives the parts and rows.")

    for name, part in parts.items():
        benchmarks = [
            benchmark
            for row, benchmark in part.rows.items()
            if selected & {name, f"{name}:{row}"}
        ]
        if benchmarks:
            print_header(*part.columns)
        for benchmark in benchmarks:
            benchmark()


if __name__ == "__main__":
    main()
