"""Whether a corpus will fit in memory, told from its files' sizes before any is read."""

from collections.abc import Iterable

import psutil

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import UserError
from ray_amcl.reading.opening import unpacked_name
from ray_amcl.reading.shards import shards_of
from ray_amcl.reading.sources import source_configs

MEMORY_PER_BYTE = 11  # at the peak of preparing a run, for each byte of chat JSON
PACKING = 3  # how much smaller text usually is in Parquet, or compressed


def check_size(config: DataConfig, with_sources: bool) -> None:
    own = _bytes_of([config])
    _refuse(own, "data.path", "Give a part of it, or give it as data.sources with `selection`.")
    if with_sources and config.sources:
        advice = "Train on its best part, with selection.records=20000, or use `ray-amcl select`."
        _refuse(own + _bytes_of(source_configs(config).values()), "data.sources", advice)


def _bytes_of(corpora: Iterable[DataConfig]) -> int:
    shards = (shard for config in corpora for shard in shards_of("", config))
    return sum(each.size * (PACKING if _is_packed(each.file) else 1) for each in shards)


def _is_packed(name: str) -> bool:
    return name.lower().endswith((".parquet", ".pq")) or unpacked_name(name) != name


def _refuse(size: int, key: str, advice: str) -> None:
    if (needed := size * MEMORY_PER_BYTE) > (memory := psutil.virtual_memory().total):
        raise UserError(
            f"{key} has about {size / 1e9:.1f} GB of text. A run holds all of it, in about "
            f"{needed / 1e9:.0f} GB of memory, and this machine has {memory / 1e9:.0f}. {advice}"
        )
