"""What a call holds at its peak, and what there is to hold it in."""
