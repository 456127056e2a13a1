"""The one exception that users are expected to catch, and the one warning."""


class FeatureGapError(Exception):
    """Bad input or a bad set-up. The message names the cause and, where there is one, the fix."""


class FeatureGapWarning(UserWarning):
    """A result may mislead: a probe is used outside what it was fitted for, or a file's columns are in doubt."""


def describe(error: BaseException) -> str:
    """An exception as one line."""
    message = " ".join(str(error).split())
    return message if isinstance(error, FeatureGapError) else f"{type(error).__name__}: {message}"
