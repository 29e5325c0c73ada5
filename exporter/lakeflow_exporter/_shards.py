"""Which of several processes reads a workspace."""

import hashlib


def shard_of(workspace: str, count: int) -> int:
    """Rendezvous hashing: a further shard takes its share from the others, and nothing else moves."""
    return max(range(count), key=lambda shard: hashlib.sha256(f"{shard}/{workspace}".encode()).digest())
