"""Models as they are saved or held in memory, read into a graph and its weights."""
