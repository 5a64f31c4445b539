"""The entry point of the `dispatch` command. Command modules are imported lazily, to keep start-up fast."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

import typer

from dispatch.cli.console import print_message
from hexcommon.errors import InputError
lazy from dispatch.cli import (
    calibrate,
    compare,
    experiment,
    generate,
    import_orders,
    learn,
    report,
    reproduce,
    simulate,
    stationarity,
    sweep,
    validate,
)

INPUT_ERROR_EXIT_CODE = 2
# The libraries allocate many long-lived objects. At the default threshold, scanning them for garbage takes a
# fifth of a short run.
GC_ALLOCATION_THRESHOLD = 2_000_000
# Part of the RuntimeError that Numba raises when it finds no writable cache directory.
NUMBA_CACHE_ERROR_TEXT = "no locator available"

# Each loader imports one module, and returns its command function or its group of sub-commands.
_COMMAND_LOADERS: dict[str, Callable[[], Callable[..., object]]] = {
    "compare": lambda: compare.run_compare,
    "simulate": lambda: simulate.run_simulate,
    "import": lambda: import_orders.run_import,
    "generate": lambda: generate.run_generate,
    "learn": lambda: learn.run_learn,
    "sweep": lambda: sweep.run_sweep,
    "validate": lambda: validate.run_validate,
    "calibrate": lambda: calibrate.run_calibrate,
    "experiment": lambda: experiment.app,
    "report": lambda: report.run_report,
    "stationarity": lambda: stationarity.app,
    "reproduce": lambda: reproduce.app,
}


def main() -> None:
    """Run the command in `sys.argv`. Invalid input exits with code 2, one message and no traceback."""
    _configure_process()
    command_name = sys.argv[1] if len(sys.argv) > 1 else ""
    try:
        app = _build_app(command_name)
        app()
    except (InputError, OSError) as error:
        print_message(f"Error: {error}")
        sys.exit(INPUT_ERROR_EXIT_CODE)
    except RuntimeError as error:
        if NUMBA_CACHE_ERROR_TEXT not in str(error):
            raise
        print_message(
            "Error: compiled code cannot be cached, because the installation and home directories are read-only. "
            "Set NUMBA_CACHE_DIR to a writable directory."
        )
        sys.exit(INPUT_ERROR_EXIT_CODE)


def _configure_process() -> None:
    """Set the BLAS thread count, the garbage collector and the error handler of standard output."""
    # Studies run in parallel processes, which already occupy the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(_skip_final_garbage_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A district's name may contain characters that the stream's encoding cannot represent.
        sys.stdout.reconfigure(errors="replace")


def _skip_final_garbage_collection() -> None:
    """Freeze all objects, unless PyTorch is loaded: its bindings report uncollected objects as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _build_app(command_name: str) -> typer.Typer:
    """Build the application with only `command_name`, or with every command if there is no such command.

    Typer inspects the options of every registered command, so omitting the others shortens start-up.
    """
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    # Without a callback, Typer would run an application's only command without reading its name.
    app.callback(help="Simulate a city's ride orders, and compare dispatch policies.")(lambda: None)
    names = [command_name] if command_name in _COMMAND_LOADERS else list(_COMMAND_LOADERS)
    for name in names:
        command = _COMMAND_LOADERS[name]()
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
