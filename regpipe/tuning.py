"""The sizes at which a run changes its method. Tests shrink them, so that small data reaches each branch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    batch_values: int = 3 * 2**20
    # With many groups or levels each batch's statistic is large, so there should be few of them.
    grouped_batch_values: int = 2**23
    # Streaming holds about this much for each column: a dictionary, a page, their buffers. A row group that takes less
    # is read whole, as is any of up to `whole_bytes`, which is faster.
    streaming_bytes: int = 2_100_000
    whole_bytes: int = 96 * 2**20
    smallest_split: int = 2**22  # bytes of Parquet for one task
    # Past either of these, neighbouring partitions share a statistic.
    max_partitions: int = 1000
    partition_bytes: int = 2**27
    # Loading numba takes 100 MB, and as long as the compiled loop saves on this many additions.
    worth_compiling: int = 3 * 10**8

    def partition_capacity(self, columns: int) -> int:
        """How many partitions may each have a Gram matrix."""
        return max(1, min(self.max_partitions, self.partition_bytes // (8 * columns**2)))


DEFAULT_TUNING = Tuning()
# A command or a flow run fits once. A Python process often fits again, and pays for loading numba only the first time.
PYTHON_TUNING = Tuning(worth_compiling=4 * 10**7)
