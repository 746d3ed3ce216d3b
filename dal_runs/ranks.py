"""What the processes of a torchrun launch exchange. Without torchrun there is one rank."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch.distributed as dist


@contextmanager
def joined_ranks() -> Iterator[None]:
    """Under torchrun, connect the ranks for the length of one command."""
    if not dist.is_torchelastic_launched():
        yield
        return
    patience = timedelta(days=30)  # only results are exchanged, perhaps after a long wait
    store, rank, ranks = next(dist.rendezvous("env://", timeout=patience))
    # torchrun's store outlives a command. Without keys of its own, the next may dial stale addresses.
    commands = store.add(f"dal commands of rank {rank}", 1)
    own_keys = dist.PrefixStore(f"dal command {commands}", store)
    dist.init_process_group("gloo", store=own_keys, rank=rank, world_size=ranks, timeout=patience)
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank_and_count() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def from_first_rank(decide: Callable[[], Any]) -> Any:
    """What `decide` returns on rank 0."""
    if not dist.is_initialized():
        return decide()
    decision = [decide() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(decision)
    return decision[0]


def from_all_ranks(own: dict[int, Any]) -> dict[int, Any]:
    """The union of every rank's dict."""
    if not dist.is_initialized():
        return own
    parts = [own] * dist.get_world_size()
    dist.all_gather_object(parts, own)
    return {key: value for part in parts for key, value in part.items()}
