"""The way that data takes through a model: prepare, execute, finish."""
