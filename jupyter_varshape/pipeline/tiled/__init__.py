"""Inputs that do not fit in memory: the whole pipeline as one graph, which is then run by regions."""
