"""What a table's log says that it holds now."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, dict[str, str | None]]  # each live file's path within the table, and its logged partition values
    text_keys: set[str] = field(default_factory=set)  # the partition keys that the table declares as text
