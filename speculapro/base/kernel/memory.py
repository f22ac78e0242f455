"""Stands in for memory.pyx where there is no C compiler."""


def keep_freed_memory() -> None:
    """For a process that works batch after batch. It then stays at its largest size."""
