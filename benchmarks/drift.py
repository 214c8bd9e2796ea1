"""How often drift is flagged, on real days and on spoilt ones: python -m benchmarks.drift"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import regpipe

FLIGHTS = Path(__file__).parent.parent / "data" / "flights"
FORMULA = "arr_delay ~ dep_delay + distance + carrier"
FAULTS = {
    "slope of dep_delay doubled": lambda day: day.assign(arr_delay=day.arr_delay + day.dep_delay),
    "slope of dep_delay raised by 0.5": lambda day: day.assign(arr_delay=day.arr_delay + 0.5 * day.dep_delay),
    "dep_delay in seconds": lambda day: day.assign(dep_delay=60 * day.dep_delay),
    "dep_delay all zero": lambda day: day.assign(dep_delay=0.0),
    "distance all null": lambda day: day.assign(distance=np.nan),
}


def flagged(fit: regpipe.Fit, kind: str) -> set[str]:
    return {row["partition"] for row in fit.regret.to_pylist() if row["kind"] == kind and row["drift"]}


def main(folder: Path) -> None:
    flights = pd.read_parquet(FLIGHTS).astype(dict.fromkeys(["arr_delay", "dep_delay", "distance"], float))
    days = {f"date={date}": day.drop(columns=["date", "month"]) for date, day in flights.groupby("date")}
    data, nights = folder / "flights", 0
    for index, (name, day) in enumerate(days.items()):
        (data / name).mkdir(parents=True)
        day.to_parquet(data / name / "part.parquet")
        if index >= 29:
            nights += len(flagged(regpipe.fit(data, FORMULA, out=folder / "out"), "previous"))
    print(f"untouched nights: {nights} of {len(days) - 30}")
    for formula in (FORMULA, f"{FORMULA} + air_time + origin"):
        print(f"untouched days, {formula}: {len(flagged(regpipe.fit(data, formula), 'held_out'))} of {len(days)}")
    chosen = list(days)[5::11]
    for fault, spoil in FAULTS.items():
        caught = 0
        for name in chosen:
            spoil(days[name]).to_parquet(data / name / "part.parquet")
            caught += name in flagged(regpipe.fit(data, FORMULA), "held_out")
            days[name].to_parquet(data / name / "part.parquet")
        print(f"{fault}: {caught} of {len(chosen)}")
    alarms = 0
    for seed in range(200):
        partitions, rows = [(4, 100), (12, 1000), (50, 300), (100, 3000)][seed % 4]
        simulated = regpipe.simulate(
            folder / str(seed), rows=partitions * rows, terms=5, partitions=partitions, seed=seed
        )
        alarms += bool(flagged(regpipe.fit(simulated, "y ~ ."), "held_out"))
    print(f"independent, identically distributed data sets with any flag: {alarms} of 200")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
