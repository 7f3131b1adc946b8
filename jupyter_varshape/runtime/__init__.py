"""Running a graph: concrete functions, their cache and their statistics."""
