"""What earlier formats stored, in today's shape. No other package knows of them.

It is applied in memory as a file is read, so a folder may be read-only, and its digests hold. Each
function takes its steps in order, under `if version < N` for what format N changed.
"""

from ray_amcl.store.migrations.records import (
    analysis_record,
    manifest_record,
    round_line,
    run_record,
    scoring_record,
)
from ray_amcl.store.migrations.settings import kept_values, retired_preset, run_settings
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
    "kept_values",
    "loop_state",
    "manifest_record",
    "pair_counts",
    "pair_hashes",
    "retired_preset",
    "round_line",
    "run_record",
    "run_settings",
    "saved_state",
    "scoring_record",
]
