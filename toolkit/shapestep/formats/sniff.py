"""Saying what a file is, from its first bytes, when it is no model that we read."""

import re

from shapestep.errors import LoadError
from shapestep.formats.contents import Contents

HEAD_BYTES = 1 << 16

_FROM_TORCH = "Load the model in PyTorch and export it with torch.onnx.export."
_FROM_KERAS = "Load it in Keras and convert it with tf.lite.TFLiteConverter or tf2onnx."
_FROM_HUB = "Export the model that it belongs to as ONNX, for example with `optimum-cli export onnx`."
_UNPACK = "Unpack it and load the model inside."

# A pattern for the start of the file, what such a file is, and the way out. The first match wins.
_FOREIGN_TEXT = (
    (
        r"version https://git-lfs",
        "a Git LFS pointer, not the model itself",
        "Run `git lfs pull`, or download the file by its raw link.",
    ),
    (
        r"(?i)\s*(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body|meta|script)\b",
        "a saved web page, not a model",
        "Download it again by the raw or download link (on Hugging Face, /resolve/ in place of /blob/).",
    ),
    (
        r"\s*(<\?xml[^>]*>\s*)?<net\s",
        "an OpenVINO model, which we do not read",
        "Load the ONNX or TFLite file that it was converted from.",
    ),
)
_FOREIGN_BINARY = (
    (
        rb"PK\x03\x04.*(data|constants)\.pkl",
        "a PyTorch checkpoint or TorchScript archive (.pt), which we do not read",
        _FROM_TORCH,
    ),
    (rb"PK\x03\x04.*keras_version", "a Keras archive (.keras), which we do not read", _FROM_KERAS),
    (rb"PK\x03\x04.{26}[^\0]{1,200}\.npy|\x93NUMPY", "NumPy data, not a model", "Give it as an input."),
    (rb"RIFF.{4}WAVE", "a WAV file, not a model", "Give it as an input."),
    (rb"PK\x03\x04.{26}manifest\.json.*report\.md", "a bug report", "Open it with `shapestep replay`."),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar[\0 ]", "an archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch .pt file, which we never open", _FROM_TORCH),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras .h5 model, which we do not read", _FROM_KERAS),
    (
        rb".{4}ORTM",
        "in onnxruntime's own .ort format, which we do not read",
        "Load the .onnx file that it was converted from.",
    ),
    (rb".{4}ET\d\d", "an ExecuTorch program (.pte), which we do not read", _FROM_TORCH),
    (rb"GGUF", "a GGUF file, which holds weights but no graph", _FROM_HUB),
    (rb'.{4}\0{4}\{\s*"', "a safetensors file, which holds weights but no graph", _FROM_HUB),
    (
        rb"(\x08\x01\x12.{1,5})?\x0a.{0,4000}(Placeholder|VarHandleOp).{0,200}\x0a\x05dtype",
        "a TensorFlow graph (.pb), which we do not read",
        "Convert it with tf.lite.TFLiteConverter or tf2onnx.",
    ),
)


def not_a_model(contents: Contents) -> LoadError:
    """The error for bytes that no reader takes, naming what they are if we can tell."""
    found = describe_foreign(bytes(contents.data[:HEAD_BYTES]))
    return LoadError(
        f"{contents.label} is {found}"
        if found
        else f"{contents.label} is not an ONNX, TFLite, Circle or torch.export model. "
        "Check that it is the right file, and that it was copied whole and in binary mode."
    )


def describe_foreign(head: bytes) -> str | None:
    """What a file that starts with these bytes is, and what to do with it."""
    text = as_text(head)
    found = [row[1:] for row in _FOREIGN_TEXT if re.match(row[0], text, re.DOTALL)]
    found += [row[1:] for row in _FOREIGN_BINARY if re.match(row[0], head, re.DOTALL)]
    return ". ".join(found[0]) if found else None


def as_text(head: bytes) -> str:
    return head.decode("utf-8-sig", "replace")
