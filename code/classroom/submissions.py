"""Read the files in a student's directory, including those inside zip archives."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

FEEDBACK_DIRECTORY = "_feedback"
IGNORED_PREFIXES = (".", "__MACOSX", "__pycache__")
MAX_EXTRACTED_BYTES = 10**9


class SubmittedFile(NamedTuple):
    """A file, with its cells if it is a notebook or a script, or else any read error.

    `name` is relative to the student's directory, as in "week-3.zip/answers.ipynb".
    """

    name: str
    path: Path
    cells: list[NotebookNode]
    error: str = ""


def list_students(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise SystemExit(f"There is no directory {directory}.")
    if notebook := next(directory.glob("*.ipynb"), None):
        raise SystemExit(
            f"Put {notebook.name} in a subdirectory named after its student."
        )
    for archive in sorted(directory.glob("*.zip")):
        print(f"Not marked, as it is in no student's subdirectory: {archive.name}")
    students = [
        path
        for path in sorted(directory.iterdir())
        if path.is_dir()
        and not path.name.startswith((*IGNORED_PREFIXES, FEEDBACK_DIRECTORY))
    ]
    if not students:
        raise SystemExit(f"{directory} needs a subdirectory for each student.")
    return students


def read_submission(student: Path, temporary_directory: Path) -> list[SubmittedFile]:
    """Read a student's files. Archives are extracted under `temporary_directory`."""
    files = []
    for name, path in list_files(student):
        if path.suffix.lower() == ".zip":
            files += read_archive(name, path, temporary_directory)
        else:
            files.append(read_file(name, path))
    return files


def list_files(directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the relative name and the path of each file that a student created."""
    for parent, subdirectories, filenames in directory.walk():
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith(IGNORED_PREFIXES)
            and not (parent / name / "pyvenv.cfg").exists()
        ]
        for filename in sorted(filenames):
            if not filename.startswith(IGNORED_PREFIXES):
                path = parent / filename
                yield path.relative_to(directory).as_posix(), path


def read_archive(
    name: str, path: Path, temporary_directory: Path
) -> list[SubmittedFile]:
    directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > MAX_EXTRACTED_BYTES:
                error = f"It unpacks to over {MAX_EXTRACTED_BYTES:,} bytes."
                return [SubmittedFile(name, path, [], error)]
            archive.extractall(directory)
    except Exception as exception:  # Each compression method has its own exceptions.
        error = f"It is not a readable zip archive ({type(exception).__name__})."
        return [SubmittedFile(name, path, [], error)]
    members = list_files(directory)
    return [read_file(f"{name}/{member}", location) for member, location in members]


def read_file(name: str, path: Path) -> SubmittedFile:
    suffix = path.suffix.lower()
    if suffix not in (".ipynb", ".py"):
        return SubmittedFile(name, path, [])
    try:
        text = path.read_text(encoding="utf-8-sig")
        if suffix == ".py":
            return SubmittedFile(name, path, [new_code_cell(text)])
        cells = nbformat.reads(text, as_version=4).cells
        for cell in cells:  # nbformat only logs a field of the wrong type.
            cell.source = "" + cell.source
            cell.metadata = dict(cell.metadata)
            cell.cell_type = str(cell.cell_type)
    except Exception as exception:  # A corrupt file can raise any exception.
        error = f"It is not a readable notebook ({type(exception).__name__})."
        return SubmittedFile(name, path, [], error)
    return SubmittedFile(name, path, cells)
