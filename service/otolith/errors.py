"""Failures that a user can put right. Their messages are shown as they are, without a traceback."""


class OtolithError(Exception):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""
