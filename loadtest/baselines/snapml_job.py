"""Runs in snapml's environment. After each batch it prints the edges done and the seconds so far."""

import os
import sys
import time

import numpy as np
from snapml import GraphFeaturePreprocessor  # type: ignore[import-not-found]

BATCH = 2048

if __name__ == "__main__":
    edges, within_s = np.load(sys.argv[1]), int(sys.argv[2])
    graph = GraphFeaturePreprocessor()
    wanted = {"temp-cycle": True, "scatter-gather": True, "vertex_stats": False, "fan": False}
    windows = dict.fromkeys(("time_window", "temp-cycle_tw", "scatter-gather_tw"), within_s)
    graph.set_params({"num_threads": os.cpu_count(), **wanted, **windows})
    started = time.monotonic()
    for start in range(0, len(edges), BATCH):
        graph.transform(edges[start : start + BATCH])
        print(min(start + BATCH, len(edges)), time.monotonic() - started, flush=True)
