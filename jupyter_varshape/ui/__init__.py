"""Views, widgets, magics and the command line."""
