"""A small book, in tests/booksite/book, on which tests run the real commands."""

import multiprocessing
import os
import runpy
import shutil
import sys
import tempfile

import yaml
from repository import ROOT

from booksite import EXTENSIONS

SOURCE_DIRECTORY = ROOT / "tests" / "booksite" / "book"
EXERCISES_PATH = ROOT / "tests" / "booksite" / "exercises.md"
CONFIG = yaml.safe_load((ROOT / "_config.yml").read_bytes())

# Imports take most of a small build. Each command is a fork of a process that did them.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(
    [
        *(f"booksite.{name}" for name in [*EXTENSIONS, "handout", "lint"]),
        *CONFIG["sphinx"]["config"]["extensions"],
        "jupyter_book.cli.main",
        "sphinx.builders.html",
        "sphinx.builders.latex",
        "sphinx.builders.linkcheck",
        "tiny_book",
    ]
)


def run_module(module, arguments, directory, log_path):
    """Do what `python -m module arguments` does, with all output in `log_path`."""
    os.chdir(directory)
    log = os.open(log_path, os.O_WRONLY)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    sys.path.insert(0, str(directory))
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class TinyBook:
    """A copy of the small book, with the real book's settings, to edit and build."""

    def __init__(self, directory):
        self.directory = directory
        shutil.copytree(SOURCE_DIRECTORY, directory, dirs_exist_ok=True)
        for name in ("pyproject.toml", "code/booksite/static/logo.svg"):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
        self.set_repository("")

    def read_text(self, name):
        return (self.directory / name).read_text(encoding="utf-8")

    def write_text(self, name, text):
        (self.directory / name).write_text(text, encoding="utf-8")

    def replace_text(self, name, old, new):
        assert old in self.read_text(name)
        self.write_text(name, self.read_text(name).replace(old, new, 1))

    def set_repository(self, url):
        repository = {"url": url, "branch": "main"}
        self.write_text(
            "_config.yml", yaml.safe_dump(CONFIG | {"repository": repository})
        )

    def add_exercises(self):
        """Give chapters/other.md a lesson variable, and exercises that have keys."""
        exercises = EXERCISES_PATH.read_text(encoding="utf-8")
        new = f"working = 13 / 16\n```\n\n{exercises}"
        self.replace_text("chapters/other.md", "print(6 * 7)\n```\n", new)

    def run(self, *arguments, fails=False, module="booksite"):
        """Run `python -m module`, assert whether it failed, and return its output."""
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
            process = FORK_SERVER.Process(
                target=run_module, args=(module, arguments, self.directory, log.name)
            )
            process.start()
            process.join()
            output = log.read()
        assert bool(process.exitcode) == fails, output
        return output
