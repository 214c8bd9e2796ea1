"""A flow whose parameters are made from a class of options, so that the UI's form never falls behind them."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from prefect import Flow
from pydantic import Field

from regpipe.errors import JobError
from regpipe.options import Options, describe

_LIMITS = ("ge", "gt", "le", "lt", "min_length")


def flow_of[T: Options, R](options: type[T]) -> Callable[[Callable[[T], R]], Flow[..., R]]:
    """Turn a function of parsed options into a flow with one keyword for each option."""

    class OptionsFlow(Flow[..., Any]):
        def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
            """Prefect stores parameters before the flow sees them, and refused ones may hold a credential."""
            try:
                return msgspec.structs.asdict(options.parse(parameters))
            except JobError:
                return {}

    def decorate(function: Callable[[T], R]) -> Flow[..., R]:
        @functools.wraps(function)
        def flat(**values: Any) -> R:
            return function(options.parse(values))

        flat.__signature__ = inspect.Signature([_parameter(field) for field in msgspec.structs.fields(options)])  # type: ignore[attr-defined]
        # `parse` validates. Prefect's own check would log every parameter on failing.
        return OptionsFlow(
            flat,
            name=f"regpipe-{function.__name__}",
            description=options.__doc__,
            validate_parameters=False,
            persist_result=False,
            retries=0,
        )

    return decorate


def _parameter(field: msgspec.structs.FieldInfo) -> inspect.Parameter:
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.required else default,
        annotation=Annotated[_for_pydantic(field.type), Field(description=describe(field))],
    )


def _for_pydantic(type_: Any) -> Any:
    """The same type, with msgspec's limits in pydantic's words."""
    origin, parts = get_origin(type_), get_args(type_)
    if origin is Annotated:
        limits = {name: value for meta in parts[1:] for name in _LIMITS if (value := getattr(meta, name)) is not None}
        return Annotated[_for_pydantic(parts[0]), Field(**limits)]
    if origin is Union:
        return functools.reduce(operator.or_, map(_for_pydantic, parts))
    return origin[_for_pydantic(parts[0])] if origin is list else type_
