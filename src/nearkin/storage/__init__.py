"""Files on disk: the model file, and writing that is all or nothing. Knows no model."""

from nearkin.storage.atomic import replacing
from nearkin.storage.model_file import FORMAT_VERSION, State, load_model, read_model, write_model

__all__ = ["FORMAT_VERSION", "State", "load_model", "read_model", "replacing", "write_model"]
