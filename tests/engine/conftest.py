from tests.support.books import book, new_book  # noqa: F401
