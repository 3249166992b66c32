"""The rules of reading that runs of formats 1 to 3 were made with: `data.old_rules`.

They give such a run its very pairs again, so they must not be improved.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ray_amcl.reading.conversation import ASSISTANTS, ROLES, USERS
from ray_amcl.reading.fields import number_of
from ray_amcl.reading.layout import Layout, Record, split_named
from ray_amcl.reading.source import Source

LABEL = re.compile(r"^[ \t]*#* ?(?P<name>\w[\w.'-]{0,19}(?: \w{1,20})?)#?:(?!//)", re.MULTILINE)
_NO = ("false", "bad", "rejected")


def assistants_among(roles: Sequence[str]) -> frozenset[str]:
    if found := ASSISTANTS.intersection(roles):
        return found
    if not (users := USERS.intersection(roles)):
        return frozenset()
    if others := frozenset(roles) - ROLES - {""}:
        return others if len(others) == 1 else frozenset()
    return frozenset({"system"}).intersection(roles[min(map(roles.index, users)) :])


def marked_bad(record: Record, layout: Layout, source: Source, unit: str) -> str | None:
    zero = layout.weight if unit == "turn" else None  # the key under which 0 is a mark too
    if unit == "pair" and (key := layout.label) and layout.names[key] != "loss":
        if key not in source.habits:
            labels = (each.get(key, 0) for each in source.sample if isinstance(each, Mapping))
            source.habits[key] = all(number_of(each) in (0, 1) for each in labels)
        zero = key if source.habits[key] else None
    for key, bad in ((layout.weight, _NO), (layout.label, _NO), (layout.mask, ("true",))):
        if key and (
            str(record[key]).lower() in bad or (key == zero and number_of(record[key]) == 0)
        ):
            return key
    return None


def splits_of(files: Sequence[Path]) -> dict[Path, str | None]:
    named = {file: split_named(str(file)) for file in files}
    unnamed = None if "train" in named.values() else "train"
    return {file: split or unnamed for file, split in named.items()}
