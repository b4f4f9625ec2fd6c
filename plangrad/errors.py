"""The failure that is the user's to mend."""


class UserError(Exception):
    """Shown as one line with no traceback, so the message names the file, place and cause."""
