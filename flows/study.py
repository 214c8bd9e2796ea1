"""The Monte Carlo study as a flow: a task for each design."""

import pyarrow as pa

from regpipe.data.location import Location, explained
from regpipe.options import Study
from regpipe.report.study_page import render_study
from regpipe.store.syncing import make_folder, sync
from regpipe.store.tables import parquet_bytes
from regpipe.store.writing import write_all
from regpipe.synthetic.study import DESIGNS, measure

from .parameters import flow_of
from .tasks import as_task


@flow_of(Study)
def study(options: Study) -> pa.Table:
    out = Location.parse(options.out)
    if out.is_local:
        with explained("create", out):
            sync(make_folder(out.path))
    table = pa.concat_tables(as_task(measure, name=f"measure {design}")(options, design) for design in DESIGNS)
    as_task(_publish, name="publish")(table, out)
    return table


def _publish(table: pa.Table, out: Location) -> None:
    files = [(out / "study.parquet", parquet_bytes(table)), (out / "study.html", render_study(table).encode())]
    write_all(files, scratch=out)
