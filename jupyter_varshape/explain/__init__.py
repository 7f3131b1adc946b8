"""What analysis found, in sentences and tables."""
