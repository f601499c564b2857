"""An IPython shell in the test's process, which displays values as a kernel does."""

import sys
from contextlib import contextmanager

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

NOTEBOOK_MAX_COLUMNS = 20  # pandas has another default in a terminal.


@contextmanager
def start_shell(namespace):
    """Yield a function that runs code in `namespace`, and returns its outputs."""
    main_module = sys.modules["__main__"]
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(user_ns=namespace, config=config)

    def run_cell(code):
        with capture_output() as captured:
            shell.display_trap.hook = sys.displayhook  # Capture the cell's value too.
            result = shell.run_cell(code)
        result.raise_error()
        return captured

    try:
        with pd.option_context("display.max_columns", NOTEBOOK_MAX_COLUMNS):
            yield run_cell
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main_module
