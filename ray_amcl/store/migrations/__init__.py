"""What earlier formats stored, in today's shape. No other package knows of them.

It is applied in memory as a file is read, so a folder may be read-only, and its digests hold. Each
function takes its steps in order, under `if version < N` for what format N changed.
"""

from ray_amcl.store.migrations.records import (
    analysis_record,
    manifest_record,
    round_line,
    run_record,
    scheduling,
    scoring_record,
)
from ray_amcl.store.migrations.settings import run_settings
from ray_amcl.store.migrations.states import (
    can_be_replayed,
    loop_state,
    pair_counts,
    pair_hashes,
    saved_state,
)

__all__ = [
    "analysis_record",
    "can_be_replayed",
    "loop_state",
    "manifest_record",
    "pair_counts",
    "pair_hashes",
    "round_line",
    "run_record",
    "run_settings",
    "saved_state",
    "scheduling",
    "scoring_record",
]
