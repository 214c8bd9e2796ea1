"""Which of a bundle's files have their statistics on the shelf, and which must be read."""

from dataclasses import dataclass
from itertools import groupby

from regpipe.data.files import File
from regpipe.plan.bundles import Bundle, digest
from regpipe.plan.history import Previous


@dataclass(frozen=True)
class Stored:
    files: list[File]
    added: bool  # since the previous run
    key: str


@dataclass(frozen=True)
class Unread:
    files: list[File]
    added: bool


@dataclass(frozen=True)
class Reuse:
    scan_id: bytes
    on_shelf: set[str]
    previous: Previous | None

    def key(self, bundle: Bundle, part: slice = slice(None)) -> str:
        cuts = "".join([file.cut for file in bundle.files[part]])
        return f"{digest(self.scan_id, b''.join(bundle.digests[part]).hex(), cuts).hex()}.sums"

    def split(self, bundle: Bundle) -> list[Stored | Unread]:
        """Added files stay apart from old ones, because the `previous` regret needs their statistics alone."""
        if not self.on_shelf and not self.previous:
            return [Unread(bundle.files, False)]
        added = self.previous.added if self.previous else frozenset()
        all_added = added.issuperset(bundle.digests)
        if (all_added or added.isdisjoint(bundle.digests)) and (key := self.key(bundle)) in self.on_shelf:
            return [Stored(bundle.files, all_added, key)]
        states = zip(self._earlier_keys(bundle), (own in added for own in bundle.digests))
        found: list[Stored | Unread] = []
        for (key, is_added), pairs in groupby(zip(states, bundle.files), key=lambda pair: pair[0]):
            files = [file for _, file in pairs]
            found.append(Stored(files, is_added, key) if key else Unread(files, is_added))
        return found

    def _earlier_keys(self, bundle: Bundle) -> list[str]:
        """For each file, the key of a bundle of the previous run that holds it and lies whole within this one."""
        keys = [""] * len(bundle.files)
        starts = self.previous.bundle_starts if self.previous else {}
        for start, first in enumerate(bundle.digests):
            earlier = starts.get(first, [])
            part = slice(start, start + len(earlier))
            if earlier and bundle.digests[part] == earlier and (key := self.key(bundle, part)) in self.on_shelf:
                keys[part] = [key] * len(earlier)
        return keys
