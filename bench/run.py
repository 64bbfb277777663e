"""Runs `vit` and its peers in turn, on the same work and threads, and prints Markdown tables of the ratios."""

import argparse
import os
import tempfile
from pathlib import Path

import accuracy
import deployment
import honesty
import inference
import insight
import labelling
import machines
import names
import recipe
import scale
import serving
import tasks
import training
from harness import Bench

SECTIONS = {
    "tutorial": accuracy.tutorial,
    "default": recipe.default,
    "resnet": recipe.resnet,
    "latency": recipe.latency,
    "limit": recipe.time_limit,
    "again": recipe.again,
    "shots": recipe.shots,
    "many": recipe.many,
    "tasks": tasks.tasks,
    "unfamiliar": tasks.unfamiliar,
    "rare": tasks.rare,
    "long": tasks.long,
    "fashion": accuracy.fashion,
    "headline": honesty.headline,
    "depths": honesty.bit_depths,
    "agreement": accuracy.agreement,
    "precision": accuracy.precision,
    "training": training.speed,
    "memory": training.memory,
    "augmentation": training.augmentation,
    "inference": inference.speed,
    "commands": inference.whole_commands,
    "scale": scale.scale,
    "audit": insight.audit,
    "explain": insight.explain,
    "exports": deployment.exports,
    "task_exports": deployment.task_exports,
    "families": deployment.families,
    "library": deployment.library,
    "questions": labelling.questions,
    "page": labelling.page,
    "names": names.from_names,
    "close_calls": names.close_calls,
    "names_agreement": names.agreement,
    "small": serving.small,
    "serve": serving.serve,
    "wheel": serving.wheel,
    "network": machines.network,
    "device": machines.device,
    "threads": machines.threads,
    "ranks": machines.ranks,
}
NEED_NO_DATA = {"families", "device", "threads", "ranks", "network"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("VIT_TEST_DATA"), help="by default VIT_TEST_DATA")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=20, help="how long to time each case")
    parser.add_argument("--device", default="cpu", help="for the sections that train the default recipe")
    parser.add_argument("--seeds", type=int, default=3, help="for those too")
    parser.add_argument("--only", default="", help="only the rows whose names match this pattern")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes a row")
    parser.add_argument("--work", type=Path, help="keep the runs and files there, not in a temporary folder")
    options = parser.parse_args()
    sections = options.sections or list(SECTIONS)
    if not set(sections) <= (set(SECTIONS) if options.data else NEED_NO_DATA):
        parser.error("give --data or VIT_TEST_DATA, and known sections")
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(
            (options.data or work).resolve(),
            work,
            options.threads,
            options.seconds,
            options.only,
            not options.no_compile,
            options.device,
            options.seeds,
        )
        for name in sections:
            print(f"\n## {name}", flush=True)
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
