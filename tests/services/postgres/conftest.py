from tests.support.books import book, lone_book, new_book  # noqa: F401
