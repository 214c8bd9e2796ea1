"""What a power cut could take: whatever has not been synced."""

import os
import stat


class Disk:
    """Watches this process's syncs and removals. `root` is the first folder that does not exist yet."""

    def __init__(self, root, monkeypatch):
        self.root, self.sizes, self.names = root, {}, {}
        self.before_removing = self.before_replacing = lambda *_: None
        fsync, replace = os.fsync, os.replace

        def synced(descriptor):
            status = os.fstat(descriptor)
            self.sizes[status.st_ino] = status.st_size
            if stat.S_ISDIR(status.st_mode):
                self.names[status.st_ino] = {(entry.name, entry.inode()) for entry in os.scandir(descriptor)}
            fsync(descriptor)

        def replacing(source, target):
            self.before_replacing(source, target)
            replace(source, target)

        def watched(remove):
            return lambda path, **at: (self.before_removing(os.stat(path, **at).st_ino), remove(path, **at))

        monkeypatch.setattr(os, "fsync", synced)
        monkeypatch.setattr(os, "replace", replacing)
        monkeypatch.setattr(os, "unlink", watched(os.unlink))
        monkeypatch.setattr(os, "rmdir", watched(os.rmdir))

    def has_bytes(self, path):
        return self.sizes.get(os.stat(path).st_ino) == os.stat(path).st_size

    def at_risk(self, folder, pattern="*"):
        return [path for path in folder.rglob(pattern) if path.is_file() and not self._is_safe(path)]

    def _is_safe(self, path):
        way = [step for step in (path, *path.parents) if step.is_relative_to(self.root)]
        named = ((step.name, step.stat().st_ino) in self.names.get(step.parent.stat().st_ino, ()) for step in way)
        return self.has_bytes(path) and all(named)
