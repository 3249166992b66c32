"""Python's garbage collector, in the processes that are ours. It is never tuned in a user's own."""

import atexit
import gc


def collect_rarely() -> None:
    """Importing torch and Ray makes a million lasting objects, and by default a third of the time
    goes to searching them for garbage: again and again as they come, and once more at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def collect_now() -> None:
    """Free what only a cycle holds. What survives is left out of later searches."""
    gc.collect()
    gc.freeze()
