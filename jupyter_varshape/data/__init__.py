"""Sources, file formats and labels."""
