"""The failure that is the user's to mend."""

RESUME = "the same command goes on from here"


class UserError(Exception):
    """Shown as one line with no traceback, so the message names the file, place and cause."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit in a one-line message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
