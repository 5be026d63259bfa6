"""Models that ship with shapestep. The architectures are real; the weights are random."""

from dataclasses import dataclass
from pathlib import Path

from shapestep.errors import unknown_name

PREFIX = "example:"


@dataclass(frozen=True)
class Example:
    filename: str
    description: str

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.filename)


EXAMPLES = {
    "yamnet": Example("yamnet.tflite", "YAMNet audio classifier on a waveform of any length"),
    "llama": Example("llama.onnx", "Two-layer Llama 2 with dynamic batch and sequence"),
    "llama_kv": Example("llama_kv.onnx", "Two-layer Llama 3 with a key-value cache, from torch.export"),
    "llama_circle": Example("llama_circle.circle", "Two-layer Llama in Circle, with a dynamic sequence"),
    "llama_miscompiled": Example("llama_miscompiled.circle", "llama_circle after a faulty optimizer"),
    "yolo": Example("yolo.onnx", "YOLO-like detector whose skip connections limit the image size"),
    "wav2vec2": Example("wav2vec2.onnx", "wav2vec2 speech recognizer with its seven-convolution front end"),
}


def example_path(name: str) -> Path:
    """The file behind a name such as "example:yamnet"."""
    key = name.removeprefix(PREFIX)
    if key not in EXAMPLES:
        raise unknown_name("example", key, EXAMPLES)
    return EXAMPLES[key].path
