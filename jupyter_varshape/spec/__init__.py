"""Spec text, parsed to declarations."""
