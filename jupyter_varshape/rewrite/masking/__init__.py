"""A graph that gives each item of a padded batch the result that it would get alone.

One walk describes both: at the fed sizes the batch, and at an item's true sizes that item. The rewrite keeps
one invariant. Every tensor has the shape that it had, and an item's own tensor lies at the start of each of
its axes. What lies beyond is garbage, perhaps not even finite. Most ops keep the invariant as they are.
"""
