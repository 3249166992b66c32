import subprocess
import sys

SEARCHES = """
import gc, sys
from ray_amcl.collector import collect_rarely
if sys.argv[1] == "rarely":
    collect_rarely()
lasting = [[] for _ in range(1_000_000)]
print(sum(generation["collections"] for generation in gc.get_stats()))
"""
CYCLE = """
import gc, weakref
from ray_amcl.collector import collect_now
gc.disable()
class Model: pass
for _ in range(2):
    model = Model()
    model.itself, seen = model, weakref.ref(model)
    del model
    assert seen()
    collect_now()
    assert not seen()
"""


def test_lasting_objects_are_searched_far_less_often():
    plain, rarely = (
        int(subprocess.check_output([sys.executable, "-c", SEARCHES, how]))
        for how in ("plain", "rarely")
    )
    assert rarely < plain / 10


def test_each_trials_cycle_is_freed():
    subprocess.run([sys.executable, "-c", CYCLE], check=True)
