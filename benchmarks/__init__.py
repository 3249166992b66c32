"""What `scripts/benchmark` measures. The baselines are the tests' plain versions."""

import os

# TRL would report each trainer, and `datasets` each file that it loads. Both read these at import.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")
