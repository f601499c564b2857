"""Grade a class: `python -m classroom DIRECTORY`, run from the book's root."""

import argparse
from pathlib import Path

from booksite.build import build_book
from booksite.handout import resolve_labels
from classroom.grading import grade_class
from classroom.submissions import list_students

DEFAULT_TIMEOUT = 180
MIN_TIMEOUT = 10


def main() -> None:
    parser = argparse.ArgumentParser("python -m classroom", description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="has a subdirectory for each student"
    )
    parser.add_argument("exercises", nargs="*", help="the labels and pages to mark")
    parser.add_argument(
        "--seconds",
        dest="timeout",
        type=int,
        default=DEFAULT_TIMEOUT,
        help="the timeout for each notebook",
    )
    arguments = parser.parse_args()
    if arguments.timeout < MIN_TIMEOUT:
        parser.error(f"--seconds must be at least {MIN_TIMEOUT}")
    root = Path.cwd()
    students = list_students(arguments.directory.expanduser())
    labels = resolve_labels(root, arguments.exercises)
    build_book(root)
    grade_class(root, students, labels, arguments.timeout)


if __name__ == "__main__":
    main()
