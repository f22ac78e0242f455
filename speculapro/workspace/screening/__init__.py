"""Lists of sanctioned and other named parties."""
