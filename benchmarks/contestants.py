"""Each goes from Parquet to the coefficient of x1, and imports only its own libraries."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Task:
    workload: Workload
    folder: Path
    data: str  # the folder, or its URL
    scratch: Path
    scheduler: str | None = None


def regpipe(task: Task) -> float:
    import regpipe

    if task.workload.via == "predict":
        regpipe.load(task.scratch / "model").predict(task.data, task.scratch / "scored")
        return _first_prediction(task.scratch / "scored")
    table = regpipe.fit(task.data, task.workload.model, scheduler=task.scheduler, **task.workload.options).coefficients
    return table["estimate"][table["term"].index("x1").as_py()].as_py()


def decode(task: Task) -> None:
    """The floor: pyarrow reads the used columns on two threads and does nothing with them."""
    import pyarrow.parquet as pq

    workload = task.workload

    def read(path: Path) -> None:
        text = [name for name in workload.labels if name[0] == "g"]
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16, read_dictionary=text)
        for _ in file.iter_batches(2**16, columns=workload.columns, use_threads=False):
            pass

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(read, sorted(task.folder.glob("*.parquet"))))


def polars_by_hand(task: Task) -> float:
    """Streams batches into AᵀA: no centring, no checks, no standard errors."""
    import numpy as np
    import polars as pl

    workload, frame = task.workload, pl.scan_parquet(f"{task.data}/*.parquet")
    if workload.via == "predict":
        return _polars_predict(task, frame)
    if where := workload.options.get("where"):
        frame = frame.filter(pl.sql_expr(where))
    terms = [pl.col(name).cast(pl.Float64) for name in workload.terms]
    if workload.name == "transforms":
        terms += [(terms[0] * terms[1]).alias("a"), (terms[2] ** 2).alias("b"), terms[3].abs().sqrt().alias("c")]
    columns = [pl.lit(1.0), *terms, pl.col("y").cast(pl.Float64)]
    frame = (
        frame.select(column * pl.col("w").sqrt() for column in columns)
        if "weights" in workload.options
        else frame.select(columns)
    )
    gram = 0
    for batch in (frame.drop_nulls() if workload.nulls else frame).collect_batches():
        matrix = batch.to_numpy()
        gram = gram + matrix.T @ matrix
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[2]


def _polars_predict(task: Task, frame) -> float:
    import polars as pl

    model = pl.read_parquet(task.scratch / "model/latest/coefficients.parquet").select("term", "estimate").rows()
    prediction = sum(value * (pl.lit(1.0) if term == "Intercept" else pl.col(term)) for term, value in model)
    shutil.rmtree(out := task.scratch / "polars", ignore_errors=True)
    frame.with_columns(prediction=prediction).sink_parquet(out / "all.parquet", compression="snappy", mkdir=True)
    return _first_prediction(out)


def _first_prediction(folder: Path) -> float:
    import pyarrow.parquet as pq

    return next(pq.ParquetFile(min(folder.glob("*.parquet"))).iter_batches(1, columns=["prediction"]))[0][0].as_py()


def polars_ds(task: Task) -> float:
    import polars as pl
    import polars_ds as pds

    workload, frame = task.workload, pl.scan_parquet(f"{task.data}/*.parquet")
    if "vcov" in workload.options:
        report = pds.lin_reg_report(*workload.terms, target="y", add_bias=True, std_err="hc1")
        return frame.select(report.alias("report")).unnest("report").collect()["beta"][1]
    fitted = pds.lin_reg(*workload.terms, target="y", add_bias=True).alias("beta")
    by = workload.options.get("by")
    return (frame.group_by(by).agg(fitted).sort(by) if by else frame.select(fitted)).collect()["beta"][0][1]


def dask_by_hand(task: Task) -> float:
    import contextlib

    import dask
    import dask.dataframe as dd
    import numpy as np
    from distributed import Client

    def gram(frame):
        matrix = frame.assign(one=1.0)[["one", *task.workload.columns]].to_numpy()
        return matrix.T @ matrix

    with Client(task.scheduler) if task.scheduler else contextlib.nullcontext():
        total = sum(dask.compute(*map(dask.delayed(gram), dd.read_parquet(task.data).to_delayed())))
    return np.linalg.solve(total[:-1, :-1], total[:-1, -1])[2]


def duckdb(task: Task) -> float:
    import duckdb
    import numpy as np

    names = ["1", *task.workload.columns]
    upper = np.triu_indices(len(names))
    sums = ", ".join(f"sum({names[i]} * {names[j]})" for i, j in zip(*upper))
    gram = np.zeros((len(names), len(names)))
    gram[upper] = gram.T[upper] = duckdb.sql(f"SELECT {sums} FROM '{task.data}/*.parquet'").fetchall()[0]
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[2]


def scikit_learn(task: Task) -> float:
    import polars as pl
    from sklearn.linear_model import LassoCV, Ridge

    frame = pl.read_parquet(f"{task.data}/*.parquet")
    lasso = task.workload.options.get("estimator") == "lasso"
    model = LassoCV(alphas=60, eps=1e-4) if lasso else Ridge(alpha=0, solver="cholesky", copy_X=False)
    return model.fit(frame.select(task.workload.terms).to_numpy(writable=True), frame["y"].to_numpy()).coef_[1]


def glum(task: Task) -> float:
    import pyarrow.parquet as pq
    from glum import GeneralizedLinearRegressor

    workload = task.workload
    frame = pq.read_table(task.data, read_dictionary=list(workload.labels)).to_pandas()
    if ":" in workload.model:
        model = GeneralizedLinearRegressor(alpha=0, drop_first=True, formula=workload.model).fit(frame)
    else:
        model = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(frame[workload.columns[:-1]], frame["y"])
    return model.coef_[list(model.feature_names_).index("x1")]


def pyfixest(task: Task) -> float:
    import pandas as pd
    import pyfixest

    vcov = {"CRV1": task.workload.options["cluster"]}
    fit = pyfixest.feols(
        task.workload.model, pd.read_parquet(task.data), vcov=vcov, lean=True, copy_data=False, store_data=False
    )
    return fit.coef()["x1"]


CONTESTANTS = {
    "regpipe": regpipe,
    "decode": decode,
    "polars by hand": polars_by_hand,
    "polars-ds": polars_ds,
    "dask by hand": dask_by_hand,
    "duckdb": duckdb,
    "scikit-learn": scikit_learn,
    "glum": glum,
    "pyfixest": pyfixest,
}
