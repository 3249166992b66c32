"""The names of settings, by which verdict.json and the pages know a cell of the grid."""

import json
from collections.abc import Mapping
from typing import Any


def setting_value(value: Any) -> str:
    if isinstance(value, dict) and "name" in value:  # a whole section, such as a model's
        rest = (f"{key}={setting_value(each)}" for key, each in value.items() if key != "name")
        return " ".join([str(value["name"]), *rest])
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> str:
    """Each key by its last part, unless two would then look alike."""
    short = [key.rpartition(".")[2] for key in values]
    keys = short if len(set(short)) == len(short) else list(values)
    pairs = zip(keys, values.values(), strict=True)
    return ", ".join(f"{key}={setting_value(value)}" for key, value in pairs)
