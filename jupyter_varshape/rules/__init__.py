"""What each op does to shapes, and what it demands of them."""
