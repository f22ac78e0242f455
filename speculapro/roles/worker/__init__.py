"""The worker role: work that is done on a timetable, and not for each record."""
