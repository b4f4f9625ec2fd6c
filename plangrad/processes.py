"""The processes of one job, as `accelerate launch` starts them."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from plangrad.errors import UserError

T = TypeVar("T")
# A process with no shard left waits for the others, far beyond the default ten minutes.
LONGEST_WAIT = timedelta(hours=12)


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def is_main() -> bool:
    return rank() == 0


def _state() -> Any:
    # Imported once the group exists, this would keep it alive in its default arguments.
    import torch.distributed.nn.functional
    from accelerate import PartialState

    if not torch.accelerator.is_available():
        # Without this, each process on a CPU would believe that it is the only one.
        os.environ["ACCELERATE_USE_CPU"] = "true"
    on_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
    state = PartialState(cpu=on_cpu, timeout=LONGEST_WAIT)
    if state.num_processes != count():
        raise UserError(f"WORLD_SIZE is {count()}, but accelerate sees {state.num_processes}")
    return state


def device() -> Any:
    return _state().device


def my_share(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: count()]


def gather(value: T) -> list[T]:
    """Every process's value, in rank order. It also makes them wait for one another."""
    if count() == 1:
        return [value]
    from accelerate.utils import gather_object

    _state()
    return list(gather_object([value]))


def wait() -> None:
    gather(None)


def leave() -> None:
    """End the process group. Only after a success: the others may wait on one that has failed.

    Gloo's threads free each finished message a moment later, which aborts a process whose
    interpreter has begun to exit. They are joined when nothing refers to the group any more.
    """
    distributed = sys.modules.get("torch.distributed")
    if count() > 1 and distributed and distributed.is_initialized():
        gc.collect()  # A finished trainer still holds the group, through a cycle.
        distributed.destroy_process_group()


def on_main(work: Callable[[], T]) -> T:
    """Do `work` once, and give every process its result or its error."""
    wait()
    outcome: Any = None
    if is_main():
        try:
            outcome = work()
        except UserError as error:
            if count() == 1:
                raise
            outcome = error
    shared: T = gather(outcome)[0]
    if isinstance(shared, UserError):
        raise shared
    return shared
