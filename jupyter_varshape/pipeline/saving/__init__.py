"""`run.save`: files for each result, and an index of them all."""
