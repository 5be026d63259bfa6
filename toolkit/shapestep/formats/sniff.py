"""Telling a file's format from its first bytes, and saying what it is when we do not read it."""

import re
from typing import Literal, TypeAlias

from shapestep.errors import LoadError
from shapestep.formats.contents import Contents

OnnxEncoding: TypeAlias = Literal["protobuf", "textproto", "json", "onnxtxt"]

_HEAD_BYTES = 1 << 16
_FROM_TORCH = "Load the model in PyTorch and export it with torch.onnx.export."
_FROM_KERAS = "Load it in Keras and convert it with tf.lite.TFLiteConverter or tf2onnx."
_FROM_HUB = "Export the model that it belongs to as ONNX, for example with `optimum-cli export onnx`."
_UNPACK = "Unpack it and load the model inside."

# A pattern for the start of the file, what such a file is, and the way out. The first match wins.
_FOREIGN = (
    (
        rb"version https://git-lfs",
        "a Git LFS pointer, not the model itself",
        "Run `git lfs pull`, or download the file by its raw link.",
    ),
    (
        rb"(?i)\s*(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body|meta|script)\b",
        "a saved web page, not a model",
        "Download it again by the raw or download link (on Hugging Face, /resolve/ in place of /blob/).",
    ),
    (
        rb"\s*(<\?xml[^>]*>\s*)?<net\s",
        "an OpenVINO model, which we do not read",
        "Load the ONNX or TFLite file that it was converted from.",
    ),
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

_ONNX_TEXT: dict[OnnxEncoding, bytes] = {
    "json": rb'\s*\{.*"(ir_?[vV]ersion|opset_?[iI]mport|op_?[tT]ype)"\s*:',
    "textproto": rb"(\s|#[^\n]*+)*+((ir_version|producer_name)\s*:|(graph|opset_import)\s*:?\s*[{<])",
    "onnxtxt": rb"(\s|#[^\n]*+)*+<[^>]*\b(ir_version|opset_import)\s*:",
}

_PT2_MEMBER = re.compile(
    rb"archive_format|serialized_exported_program|/data/(weights|constants)/(weight|model)"
)

# The tags of ModelProto's fields. Writers put ir_version first, but they do not have to.
_ONNX_FIRST_BYTES = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2"


def identify(contents: Contents) -> Literal["lite", "pt2"] | OnnxEncoding:
    """Which reader to try. Raises LoadError for a file that none of them takes."""
    head = bytes(contents.data[:_HEAD_BYTES])
    if not head:
        raise LoadError(f"{contents.label} is empty. Download or export the model again.")
    if head[4:8] in (b"TFL3", b"CIR0"):
        return "lite"
    # A zip lists its members at its end. If that is cut off, the first member still tells.
    if head.startswith(b"PK\x03\x04") and _PT2_MEMBER.search(head[:512] + contents.data[-_HEAD_BYTES:]):
        return "pt2"
    # Protobuf has no magic number, and a model's text can look like anything, so it goes first.
    if head[0] in _ONNX_FIRST_BYTES and not _foreign(head[:16]):
        return "protobuf"
    for encoding, pattern in _ONNX_TEXT.items():
        if re.match(pattern, _without_bom(head), re.DOTALL):
            return encoding
    raise not_a_model(contents)


def not_a_model(contents: Contents) -> LoadError:
    """The error for bytes that no reader takes, naming what they are if we can tell."""
    found = _foreign(bytes(contents.data[:_HEAD_BYTES]))
    return LoadError(
        f"{contents.label} is {found}"
        if found
        else f"{contents.label} is not an ONNX, TFLite, Circle or torch.export model. "
        "Check that it is the right file, and that it was copied whole and in binary mode."
    )


def _foreign(head: bytes) -> str | None:
    for pattern, what, advice in _FOREIGN:
        if re.match(pattern, _without_bom(head), re.DOTALL):
            return f"{what}. {advice}"
    return None


def _without_bom(head: bytes) -> bytes:
    return head.removeprefix(b"\xef\xbb\xbf")
