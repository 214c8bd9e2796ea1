"""A run's model as it is stored, for predicting and for the next run's `previous` regret."""

from msgspec import Struct

from regpipe.maths.model import Model
from regpipe.plan.design import Design
from regpipe.store import codec
from regpipe.store.archive import Archive


class SavedModel(Struct, frozen=True):
    design: Design
    model: Model


def read_model(archive: Archive, run_id: str) -> SavedModel | None:
    place = archive.model_file(run_id)
    return codec.decode(place.read(), SavedModel, place)
