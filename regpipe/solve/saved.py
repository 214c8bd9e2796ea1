"""A run's model as it is stored, for predicting and for the next run's `previous` regret."""

from dataclasses import replace

from msgspec import Struct

from regpipe.maths.prediction.model import Model
from regpipe.maths.prediction.undetermined import undetermined_by_moments
from regpipe.plan.design import Design
from regpipe.store import codec
from regpipe.store.archive import Archive


class SavedModel(Struct, frozen=True):
    design: Design
    model: Model


def read_model(archive: Archive, run_id: str) -> SavedModel | None:
    place = archive.model_file(run_id)
    saved = codec.decode(place.read(), SavedModel, place)
    return saved and SavedModel(saved.design, _from_format_1(saved.model))


def _from_format_1(model: Model) -> Model:
    """Format 1 does not say which rows a fit cannot determine. Without absorbed effects, its moments do."""
    if model.undetermined or not model.uncertainty:
        return model
    aliased = ~model.uncertainty.root.any(axis=2)
    return replace(model, undetermined=undetermined_by_moments(model.fitted.frame, model.second_moment, aliased))
