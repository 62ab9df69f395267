"""The one exception for mistakes that an operator can mend."""


class CrackwatchError(Exception):
    """Bad input or settings. The message is one line that names the cause."""


class UnreadableError(CrackwatchError):
    """A source gave no picture at all. Other sources of the same run may still."""
