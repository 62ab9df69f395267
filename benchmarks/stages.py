"""The processor time of each stage, on one thread each. Run: python benchmarks/stages.py SOURCE [--realtime]"""

import importlib
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

_STAGES = {
    "tracking": ["stitch.tracking.Tracker.step", "stitch.selection.shrunk", "flight.feed.clarity"],
    "telling faces apart": ["flight.preparation.Preparer._best_pair", "stitch.partition.FlowPair.partition"],
    "registration": [
        "flight.preparation.find_features",
        "stitch.stitcher.Stitcher.place",
        "stitch.stitcher.Stitcher.finish",
    ],
    "coverage": ["flight.surveyor.worth_inspecting"],
    "tracing and measuring": ["flight.surveyor.trace", "findings.census.Census.update"],
    "colour and keyframe JPEG": ["capture.lens.Lens.picture", "flight.preparation.jpeg"],
}


def main(source: str) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import cv2

    from crackwatch.config import load_settings
    from crackwatch.flight import loop
    from crackwatch.infer.networks import Network

    cv2.setNumThreads(1)
    spent: Counter[str] = Counter({"imports": time.process_time()})

    def clock(owner: Any, name: str, stage: str, now: Callable[[], float] = time.thread_time) -> None:
        work = getattr(owner, name)

        def clocked(*arguments: Any, **options: Any) -> Any:
            began = now()
            try:
                return work(*arguments, **options)
            finally:
                spent[stage] += now() - began

        setattr(owner, name, clocked)

    for stage, places in _STAGES.items():
        for *path, name in (place.split(".") for place in places):
            in_class = path[-1][0].isupper()
            module = importlib.import_module(".".join(["crackwatch", *path[: len(path) - in_class]]))
            clock(getattr(module, path[-1]) if in_class else module, name, stage)
    clock(loop, "write_outputs", "mosaic", time.process_time)
    load = Network.__init__

    def loaded(network: Network, *arguments: Any) -> None:
        load(network, *arguments)
        # A GPU's work shows only on the wall clock.
        clock(
            network.engine,
            "run",
            network.role,
            time.thread_time if "cpu" in network.engine.backend else time.perf_counter,
        )

    Network.__init__ = loaded
    with tempfile.TemporaryDirectory() as out:
        loop.run(source, out, load_settings(realtime="--realtime" in sys.argv))
    spent["decoding, store and the rest"] = time.process_time() - sum(spent.values())
    for stage, seconds in spent.most_common():
        print(f"  {stage:30}{seconds:6.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
