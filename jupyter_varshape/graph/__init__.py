"""A saved model, read into one flat graph of plain nodes."""
