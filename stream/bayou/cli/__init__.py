"""The `bayou` command.

To add one, write a function in a file of its own and list it in `app.COMMANDS`. Its docstring is its help,
and a parameter typed as a dataclass (see `options`) becomes that group of flags. It imports numpy, numba,
pyarrow and Kafka only once it runs, so that help is instant.
"""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # importing numba makes many objects, and none is garbage
    try:
        from bayou.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:  # before or after the command, which has its own way
        sys.exit(130)
    finally:
        gc.freeze()  # collecting them on the way out would take a third of a second
