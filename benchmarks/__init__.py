"""What `scripts/benchmark` measures. The baselines are the tests' plain versions."""

import os

# TRL would report each trainer that is made. The switch is read once, at import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
