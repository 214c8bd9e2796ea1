"""Which of a shard's files have their statistics in the cache, and which must be read."""

from dataclasses import dataclass
from itertools import groupby

from regpipe.data.files import File
from regpipe.plan.history import Previous
from regpipe.plan.shards import Shard, digest


@dataclass(frozen=True)
class Cached:
    files: list[File]
    added: bool  # since the previous run
    key: str


@dataclass(frozen=True)
class Unread:
    files: list[File]
    added: bool


@dataclass(frozen=True)
class Reuse:
    pass_id: bytes
    cached: set[str]
    previous: Previous | None

    def key(self, shard: Shard, part: slice = slice(None)) -> str:
        cuts = "".join([file.cut for file in shard.files[part]])
        return f"{digest(self.pass_id, b''.join(shard.digests[part]).hex(), cuts).hex()}.sums"

    def divide(self, shard: Shard) -> list[Cached | Unread]:
        """Added files stay apart from old ones, because the `previous` regret needs their statistics alone."""
        if not self.cached and not self.previous:
            return [Unread(shard.files, False)]
        added = self.previous.added if self.previous else frozenset()
        all_added = added.issuperset(shard.digests)
        if (all_added or added.isdisjoint(shard.digests)) and (key := self.key(shard)) in self.cached:
            return [Cached(shard.files, all_added, key)]
        states = zip(self._earlier_keys(shard), (own in added for own in shard.digests))
        found: list[Cached | Unread] = []
        for (key, is_added), pairs in groupby(zip(states, shard.files), key=lambda pair: pair[0]):
            files = [file for _, file in pairs]
            found.append(Cached(files, is_added, key) if key else Unread(files, is_added))
        return found

    def _earlier_keys(self, shard: Shard) -> list[str]:
        """For each file, the key of a shard of the previous run that holds it and lies whole within this one."""
        keys = [""] * len(shard.files)
        starts = self.previous.shard_starts if self.previous else {}
        for start, first in enumerate(shard.digests):
            earlier = starts.get(first, [])
            part = slice(start, start + len(earlier))
            if earlier and shard.digests[part] == earlier and (key := self.key(shard, part)) in self.cached:
                keys[part] = [key] * len(earlier)
        return keys
