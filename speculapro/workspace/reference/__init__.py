"""Reference data: lists and exchange rates."""
