"""All that the tests of every operator know of each one, in a module for each family.

An operator has three kinds of entry there: steps, calls and cases. test_records.py fails while one
of the package's records lacks any.
"""

from catalogue import (
    copies,
    filters,
    links,
    reductions,
    sampling,
    scans,
    selections,
    takes,
    updates,
    views,
)
from catalogue.calls import Sample

SMALL_CALLS = Sample([3, 0, 5, 4], 2).calls()

__all__ = [
    "SMALL_CALLS",
    "copies",
    "filters",
    "links",
    "reductions",
    "sampling",
    "scans",
    "selections",
    "takes",
    "updates",
    "views",
]
