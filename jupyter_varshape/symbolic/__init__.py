"""Integer expressions, conditions and sets of sizes. Knows nothing of graphs."""
