"""Changes that a user makes by hand. They work on a model that is invalid at its sizes, too."""

from shapestep.editing.edit import edited, node_named
from shapestep.editing.extract import extracted

__all__ = ["edited", "extracted", "node_named"]
