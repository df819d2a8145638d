import threading
from concurrent.futures import ThreadPoolExecutor


def at_once(*acts):
    """Starts each function at the same instant, in a thread of its own, and gives their results."""
    start = threading.Barrier(len(acts))

    def run(act):
        start.wait()
        return act()

    with ThreadPoolExecutor(len(acts)) as pool:
        return list(pool.map(run, acts))
