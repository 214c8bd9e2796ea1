"""The `regpipe` command. It imports a command's libraries only once it knows the command."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any, NoReturn

import msgspec

from regpipe.errors import RegpipeError, suggestion
from regpipe.options import Job, Options, Prediction, Simulation, Study, describe
from regpipe.version import VERSION

_EXAMPLES = """examples:
  regpipe fit data/flights "arr_delay ~ dep_delay + carrier" --out out/flights
  regpipe fit "s3://lake/sales/year=202*" "log(units) ~ price | store" --cluster store
  regpipe run jobs/nightly.toml
  regpipe predict out/flights data/new --out out/scored
"""
_METAVARS = {"cluster": "COLUMN", "by": "COLUMN", "weights": "COLUMN", "date_column": "COLUMN", "model": "OUT"}


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has σ
    values, unknown = _parser().parse_known_args(arguments)
    options = vars(values)
    command, parser = options.pop("command"), options.pop("parser")
    if unknown:
        flags = [flag for action in parser._actions for flag in action.option_strings]
        hint = (
            suggestion(unknown[0].partition("=")[0], flags)
            if unknown[0].startswith("-")
            else "Quote text that has spaces."
        )
        parser.error(f"{unknown[0]} is not an option. {hint}")
    try:
        if (result := command(options)) is not None:
            print(result, flush=True)
    except RegpipeError as error:
        sys.exit(f"regpipe: {error}")
    except KeyboardInterrupt:
        print("regpipe: Interrupted.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # as in `regpipe show OUT | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fit(values: dict[str, Any]) -> object:
    job = Job.parse(values)
    return _entry("pipeline:run_job")(job)


def _predict(values: dict[str, Any]) -> object:
    options = Prediction.parse(values)
    return _entry("result:predict")(options)


def _entry(name: str) -> Callable[..., Any]:
    return resolve_name(f"regpipe.{name}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(
            2, f"regpipe: {message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`.\n"
        )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "regpipe",
        description="Exact least squares on Parquet of any size.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"regpipe {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, summary: str, command: Callable[[dict[str, Any]], object]) -> argparse.ArgumentParser:
        own = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        own.set_defaults(command=command, parser=own)
        return own

    _add_options(add("fit", "Fit a model now, without Prefect.", _fit), Job, "data", "formula")
    run = add(
        "run", "Fit a job file's model as a Prefect flow run.", lambda values: _entry("flows.commands:run")(**values)
    )
    run.add_argument("path", metavar="JOB.toml", help="The options of `fit` as TOML keys.")
    serve = add("serve", "Run job files on their schedules.", lambda values: _entry("flows.commands:serve")(**values))
    serve.add_argument("paths", metavar="JOB.toml", nargs="+", help="Job files, each with a [schedule].")
    serve.add_argument("--port", type=int, help="The port of the Prefect server, if regpipe starts one. Default: 4200.")
    _add_options(add("predict", "Score data with a published model.", _predict), Prediction, "model", "data")
    show = add("show", "Print a published run.", lambda values: _entry("result:load")(**values))
    show.add_argument("out", metavar="OUT", help="The `out` folder of a fit.")
    show.add_argument("--run-id", help="Default: the newest run.")
    simulate = add(
        "simulate", "Write data with a known β.", lambda values: _entry("synthetic.simulate:simulate")(**values)
    )
    _add_options(simulate, Simulation, "out")
    study = add(
        "study",
        "Measure regret against n and p, as a Prefect flow run.",
        lambda values: _entry("flows.commands:study")(Study.parse(values)),
    )
    _add_options(study, Study)
    return parser


def _add_options(parser: argparse.ArgumentParser, options: type[Options], *positional: str) -> None:
    types = {field.name: field.type for field in msgspec.inspect.type_info(options).fields}  # type: ignore[attr-defined]
    for field in msgspec.structs.fields(options):
        kinds = _alternatives(types[field.name])
        default = (
            field.default if field.default_factory is msgspec.NODEFAULT else " ".join(map(str, field.default_factory()))
        )
        shown = "" if default is None or default is False or field.required else f" Default: {default}."
        settings: dict[str, Any] = {"help": (describe(field) + shown).replace("%", "%%")}
        if isinstance(kinds[0], msgspec.inspect.BoolType):
            settings["action"] = "store_true"
        else:
            choices = (
                "|".join(sorted(map(str, kinds[0].values))) if isinstance(kinds[0], msgspec.inspect.LiteralType) else ""
            )
            settings["metavar"] = choices or _METAVARS.get(field.name, field.name.upper())
        if isinstance(kinds[0], msgspec.inspect.ListType):
            settings |= {"nargs": "+", "action": "extend"}
        if field.name in positional:
            settings["nargs"] = "+" if field.name == "data" else None
            parser.add_argument(field.name, **settings)
        else:
            parser.add_argument(f"--{field.name.replace('_', '-')}", required=field.required, **settings)


def _alternatives(type_: Any) -> list[Any]:
    if isinstance(type_, msgspec.inspect.Metadata):
        return _alternatives(type_.type)
    if isinstance(type_, msgspec.inspect.UnionType):
        return [kind for member in type_.types for kind in _alternatives(member)]
    return [type_]
