"""A row for each kind of regret and partition."""

import numpy as np
import pyarrow as pa

from regpipe.assess.assessment import Assessment


def build(assessment: Assessment) -> pa.Table:
    tabulator, tables = assessment.tabulator, []
    for finding in assessment.findings:
        group = np.arange(finding.rows)[:, None] if finding.per_group else np.array(-1)
        tables.append(tabulator.table("regret", (1, finding.rows), {"kind": finding.kind, **finding.columns}, group))
    return pa.concat_tables(tables).combine_chunks()
