"""The one exception for mistakes that an operator can mend."""


class CrackwatchError(Exception):
    """Bad input or settings. The message is one line that names the cause."""
