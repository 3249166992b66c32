import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource, sys
from ray_amcl.training.allocator import keep_freed_memory
if sys.argv[1] == "keep":
    keep_freed_memory()
bytearray(b"x") * 50_000_000
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
bytearray(b"x") * 50_000_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_a_freed_block_is_used_again_without_page_faults():
    plain, kept = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS, how]))
        for how in ("free", "keep")
    )
    assert kept < plain / 4
