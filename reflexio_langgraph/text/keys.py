"""An object's fields, however their names are spelled."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from unicodedata import normalize

Fields = dict[str, Any]


@lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """`userId`, `User ID` and `user-id` are all `user_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name)).casefold()
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"['’]s\b", "", spaced)))


def fold(value: Any) -> Fields:
    """An object's fields under their `snake` names; none for anything else."""
    if not isinstance(value, Mapping):
        return {}
    return {snake(str(name)): each for name, each in value.items()}


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """The value of the first of these fields that has one."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)
