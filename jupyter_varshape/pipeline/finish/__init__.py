"""From what the network gives to what the user wants: crops, and the original's size."""
