"""From what the user gives to what the network takes: dtypes, steps, an accepted size."""
