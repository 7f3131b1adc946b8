"""Getting raw data of mixed sizes into a model."""
