"""Copies of the repository and clean environments, outside the checkout."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from booksite.pages import is_notebook

ROOT = Path(__file__).parents[1]
CHAPTERS = ROOT / "chapters"
UV = ROOT / ".uv" / "bin" / "uv"
NOTEBOOKS = [
    page.stem
    for page in sorted(ROOT.glob("chapters/*.md"))
    if is_notebook(page.read_text(encoding="utf-8"))
]


def run_command(*command, cwd, env=None):
    result = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def require_program(name, debian_package):
    """Return the path of `name`. Without it, skip the test, or fail it in CI."""
    path = shutil.which(name)
    if path is None:
        abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        abort_test(
            f"No {name} on PATH. On Debian: sudo apt-get install {debian_package}"
        )
    return path


def copy_repository(directory):
    """Commit the files as they are now, less what git ignores, to a new repository."""
    names = run_command("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    run_command("git", "init", "--initial-branch=main", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    run_command("git", *author, "commit", "--no-gpg-sign", "-m", "Copy", cwd=directory)
    return directory


def create_environment(directory, python, *requirements, cwd):
    """Make an environment with only pip and these, and return its bin directory."""
    run_command(UV, "venv", "--seed", "--python", python, directory, cwd=cwd)
    install_packages(directory, *requirements, cwd=cwd)
    return directory / "bin"


def install_packages(directory, *requirements, cwd):
    """Install into the environment `directory`, and reuse this environment's bytecode.

    Compiling the libraries takes longer than running a notebook. Python ignores a
    linked file whose source differs, and replaces the link rather than its target.
    """
    run_command(UV, "pip", "install", "--python", directory, *requirements, cwd=cwd)
    (site_packages,) = directory.glob("lib/python*/site-packages")
    source_directory = Path(sysconfig.get_path("purelib"))
    for source in source_directory.rglob("__pycache__"):
        target = site_packages / source.relative_to(source_directory)
        if target.parent.is_dir() and not target.exists():
            shutil.copytree(source, target, copy_function=os.symlink)
