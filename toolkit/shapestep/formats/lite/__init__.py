"""TFLite and Circle, two flatbuffer formats with nearly one schema: bytes to the IR and back."""

from shapestep.formats.lite.reader import read
from shapestep.formats.lite.writer import serialize

__all__ = ["read", "serialize"]
