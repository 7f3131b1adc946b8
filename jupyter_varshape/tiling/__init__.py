"""Running a graph on inputs that do not fit in memory, by strips, to the very same result."""
