"""A run's model, to and from its stored form."""

from dataclasses import replace

import msgspec

from regpipe.formula.design import Design
from regpipe.maths.prediction.model import Model
from regpipe.maths.prediction.undetermined import undetermined_by_moments
from regpipe.store import codec, schema


class FittedModel(msgspec.Struct, frozen=True):
    """All that predicting needs."""

    design: Design
    model: Model


def encode_model(fitted: FittedModel) -> bytes:
    return codec.encode(msgspec.convert(fitted, schema.FittedModel, from_attributes=True))


def decode_model(data: bytes | None, place: object) -> FittedModel | None:
    """None if the data is absent or damaged."""
    if not (record := codec.decode(data, schema.FittedModel, place)):
        return None
    fitted = msgspec.convert(record, FittedModel, from_attributes=True)
    return FittedModel(fitted.design, _from_format_1(fitted.model))


def _from_format_1(model: Model) -> Model:
    """Format 1 does not say which rows a fit cannot determine. Without absorbed effects, its moments do."""
    if model.undetermined or not model.uncertainty:
        return model
    aliased = ~model.uncertainty.root.any(axis=2)
    return replace(model, undetermined=undetermined_by_moments(model.fitted.frame, model.second_moment, aliased))
