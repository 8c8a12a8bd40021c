"""The feature families. To add one, write its file, list it here, and give its prior in `spec.KINDS`."""

from typing import Any

from bayou_core.families.base import Family
from bayou_core.families.categorical import Categorical
from bayou_core.families.classic import Categories, Complement, Multinomial, Presence
from bayou_core.families.lognormal import LogNormal
from bayou_core.families.numbers import Numbers
from bayou_core.families.poisson import Poisson
from bayou_core.families.text import Text

_ALL: list[type[Family[Any]]] = [
    *(Numbers, Categorical, Text, Poisson, LogNormal),
    *(Categories, Multinomial, Complement, Presence),
]
FAMILIES = {family.name: family for family in _ALL}
FAMILY_OF_KIND = {name: name for name in FAMILIES} | {
    "gaussian": "number",
    "bernoulli": "number",
    "ignore": "",
}
"""The empty name is for values that no family is to see."""
