"""Text, numbers and times from the cells of a table. A cell that cannot be read raises `Unreadable`."""
