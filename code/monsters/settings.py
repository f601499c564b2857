"""Logging levels, warnings, progress bars, threads, and compiler flags."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import pymc
import pytensor
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

#: True while the book is being built. Pass it as ``model.fit(quiet=QUIET)`` to see a
#: progress bar in a notebook but none on the built page.
QUIET = os.environ.get("MONSTERS_PROGRESS") == "0"

_BLAS = ThreadpoolController().select(user_api="blas")
#: More threads than this mostly wait for the GIL.
MAX_THREAD_COUNT = 4
#: As many as NumPy's BLAS uses, so OMP_NUM_THREADS limits them too.
THREAD_COUNT = min([MAX_THREAD_COUNT, *(pool["num_threads"] for pool in _BLAS.info())])

PROGRESS_DELAY_SECONDS = 2
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
#: The parts of a Jupyter message that `clear_widgets_on_exit` reads and writes.
type DisplayMessage = dict[str, dict[str, Mapping[str, object]]]

# Jupyter shows INFO messages in red, like errors. PyMC sets its level when imported.
logging.getLogger(pymc.__name__).setLevel(logging.WARNING)
if QUIET:
    logging.getLogger("bambi").setLevel(logging.WARNING)


def warn_user(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the caller's own line, outside this package."""
    package_directory = str(Path(__file__).parent)
    warnings.warn(
        message, category, stacklevel=2, skip_file_prefixes=(package_directory,)
    )


def track_progress[T](steps: Iterable[T], description: str) -> Iterable[T]:
    """Show a progress bar once `steps` have taken `PROGRESS_DELAY_SECONDS`."""
    return tqdm(
        steps,
        description,
        leave=False,
        file=sys.stdout,
        disable=QUIET,
        delay=PROGRESS_DELAY_SECONDS,
    )


def limit_blas_threads() -> AbstractContextManager[object]:
    """The matrix products here are too thin to gain from BLAS's own threads."""
    return _BLAS.limit(limits=1)


@contextmanager
def disable_fastmath() -> Iterator[None]:
    """Stop Numba from reordering sums, so that a seed determines the draws of NUTS.

    With fastmath, the order differs between a cold and a warm compile cache.
    """
    with pytensor.config.change_flags(numba__fastmath=False):
        yield


@contextmanager
def clear_widgets_on_exit() -> Iterator[None]:
    """In a notebook, remove the widgets that were displayed inside the context.

    PyMC's progress bar is a widget, which a saved notebook reopens as an error message.
    """
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not (shell and hasattr(shell.display_pub, "register_hook")):
        yield
        return
    transient = {"display_id": os.urandom(8).hex()}

    def add_display_id(message: DisplayMessage) -> DisplayMessage:
        content = message["content"]
        if WIDGET_MIME_TYPE in content.get("data", {}):
            content["transient"] = transient
        return message

    shell.display_pub.register_hook(add_display_id)
    try:
        yield
    finally:
        shell.display_pub.unregister_hook(add_display_id)
        shell.display_pub.publish({"text/plain": ""}, transient=transient, update=True)
