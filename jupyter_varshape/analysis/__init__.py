"""The walk over a graph, and the answers that follow from it."""
