from tests.support.console import console, office, other, two_offices  # noqa: F401
