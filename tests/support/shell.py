"""A developer's own SP_* variables may name servers that tests must never touch."""

import os


def hide_settings() -> None:
    for name in list(os.environ):
        if name.startswith("SP_") and not name.startswith(("SP_TEST_", "SP_CACHE_DIR")):
            del os.environ[name]
