"""Mistakes that a user can put right. Each is shown as a message, never as a traceback."""


class UserError(Exception):
    """The request failed or was refused. The message gives the place and the remedy."""

    exit_code = 1


class UsageError(UserError):
    """The command's arguments make no sense."""

    exit_code = 2


class ConfigError(UsageError):
    """A setting is missing or wrong."""
