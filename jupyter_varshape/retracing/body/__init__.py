"""Whether one trace can serve many calls, as read from the function's source. None of its code is run."""
