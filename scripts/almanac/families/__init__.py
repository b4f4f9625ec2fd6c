"""The kinds of question in each family."""

from . import (
    arithmetic,
    lookup,
    lookup_compute,
    python,
    read_page,
    two_hop,
    unanswerable,
    word_problem,
)

FAMILIES = {
    "arithmetic": arithmetic.KINDS,
    "word_problem": word_problem.KINDS,
    "lookup": lookup.KINDS,
    "lookup_compute": lookup_compute.KINDS,
    "two_hop": two_hop.KINDS,
    "read_page": read_page.KINDS,
    "python": python.KINDS,
    "unanswerable": unanswerable.KINDS,
}
KINDS = {kind.name: kind for kinds in FAMILIES.values() for kind in kinds}
FAMILY_OF = {kind.name: family for family, kinds in FAMILIES.items() for kind in kinds}
