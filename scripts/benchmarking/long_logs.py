"""Times `train` on an import with long prompts, against a pass of its own for each long step."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import plangrad
from plangrad.config import Config
from plangrad.lm import packing
from plangrad.lm.runtime import set_up_libraries
from plangrad.manifest import finished_manifest
from scripts.benchmarking.compare import worker
from scripts.benchmarking.stand_ins import write_first_layers
from scripts.benchmarking.timing import peak_megabytes

SETTINGS = ("train.algorithm=ppo", "score.judge=null", "eval.heldout=null", "track.wandb=false")


def measure(episodes: Path, model: str, *, shares: bool) -> tuple[float, float]:
    """Processor seconds, and peak megabytes."""
    if not shares:
        packing.OUTPUT_BUDGETS = 0  # No pass then takes another step once it is over its budget.
    with TemporaryDirectory() as out:
        settings = [f"out={out}", f"model.name={model}", f"train.episodes={episodes}", *SETTINGS]
        for stage in ("score", "train"):
            plangrad.run(None, settings, stage=stage)
        facts = finished_manifest(Path(out, "round-1", "train")).facts
    return facts["processor_seconds"], peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=Path)
    parser.add_argument("--layers", type=int, help="keep only so many of the model's layers")
    given, name, results = parser.parse_args(), Config().model.name, []
    with TemporaryDirectory() as folder:
        if given.layers:
            set_up_libraries()
            write_first_layers(name, given.layers, Path(folder))
        model = folder if given.layers else name
        for shares in (True, False):
            with worker() as run:
                results.append(run(partial(measure, given.episodes, model, shares=shares)))
            side = "shared" if shares else "step by step"
            print("{}: {:.0f} processor seconds, {:.0f} MB".format(side, *results[-1]))
    print(f"{results[1][0] / results[0][0]:.1f} times as fast")


if __name__ == "__main__":
    main()
