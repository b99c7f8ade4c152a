"""What a stage or command shows its user: progress bars, and errors in one line."""

import io
import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


class InputError(Exception):
    """A fault that the user can put right. Its message names the cause."""


class MissingInput(InputError):
    """A user's file that is not here, as after it was deleted or in a colleague's clone."""


class PictureError(InputError):
    """A fault in one picture, or in its features. Work on the others goes on."""


def exit_on_error(main: Callable[[], object]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot show must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(printable("error: " + " ".join(map(str.strip, str(error).splitlines()))))
    except KeyboardInterrupt:
        print("\nInterrupted", file=sys.stderr)
        sys.exit(130)


def printable(text: str) -> str:
    """With control characters spelt out, so that users' text cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def some_of(names: Sequence[object], shown: int = 5) -> str:
    listed = ", ".join(str(name) for name in names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"
