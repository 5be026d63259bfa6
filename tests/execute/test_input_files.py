import struct

import numpy as np
import onnx
import pytest

import shapestep
from shapestep import LoadError, UsageError
from support.onnx_ops import model_from_text

RAMP = np.array([-1, -0.5, 0, 0.25, 0.5])


def echo(shape="n", dtype="float"):
    return shapestep.load(model_from_text(f"g ({dtype}[{shape}] x) => ({dtype}[] y) {{ y = Identity(x) }}"))


def chunk(tag, payload):
    return tag + struct.pack("<I", len(payload)) + payload + b"\0" * (len(payload) % 2)


def wav(samples, bits=16, *, real=False, rate=16000, extensible=False):
    """As the RIFF specification lays it out, with an odd-sized extra chunk before the data."""
    frames = samples.reshape(len(samples), -1)
    width, channels, encoding = bits // 8, frames.shape[1], 3 if real else 1
    if real:
        data = frames.astype(f"<f{width}").tobytes()
    else:
        steps = (frames.ravel() * 2 ** (bits - 1) + (128 if bits == 8 else 0)).astype(int).tolist()
        data = b"".join(step.to_bytes(width, "little", signed=bits > 8) for step in steps)
    tag = 0xFFFE if extensible else encoding
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * channels * width, channels * width, bits)
    header += struct.pack("<HHIH14x", 22, bits, 0, encoding) if extensible else b""
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", header) + chunk(b"LIST", b"odd") + chunk(b"data", data))


@pytest.fixture
def file(tmp_path):
    def write(data):
        (path := tmp_path / "entrée 1").write_bytes(data)
        return path

    return write


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(
    ("bits", "real"), [(8, False), (16, False), (24, False), (32, False), (32, True), (64, True)]
)
def test_every_wav_encoding_gives_the_same_samples(file, bits, real, extensible):
    path = file(wav(RAMP, bits, real=real, extensible=extensible))
    assert echo().run(path).outputs["y"].tolist() == RAMP.tolist()


def test_stereo_is_mixed_for_a_mono_input_and_that_is_said(file):
    result = echo("batch,n").run(file(wav(np.stack([RAMP, 0 * RAMP], 1))))
    assert result.outputs["y"].tolist() == [(RAMP / 2).tolist()]
    assert "mixed to mono" in result.diagnostics[0].message


def test_stereo_stays_stereo_for_an_input_with_two_channels(file):
    stereo = np.stack([RAMP, RAMP / 2])
    assert echo("1,2,n").run(file(wav(stereo.T))).outputs["y"].tolist() == [stereo.tolist()]


def test_another_sample_rate_is_never_ignored(file):
    path = file(wav(RAMP, rate=44100))
    assert "44100 Hz" in echo().run(path).diagnostics[0].message
    with pytest.raises(UsageError, match="44100 Hz, not at the 16000 Hz"):
        echo().run(path, sample_rate=16000)


def test_arrays_come_from_npy_npz_and_pb(tmp_path):
    x = RAMP.astype("float32")
    np.save(tmp_path / "a.npy", x)
    np.savez(tmp_path / "named.npz", x=x)
    np.savez(tmp_path / "unnamed.npz", x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), tmp_path / "a.pb")
    for path in tmp_path.iterdir():
        for feeds in (path, {"x": str(path)}):
            assert echo().run(feeds).outputs["y"].tolist() == x.tolist()


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(LoadError, match="unsafe"):
        echo().run(tmp_path / "objects.npy")


@pytest.mark.parametrize("data", [b"", b"1,2,3\n", b"\x93NUMPY\x01", b"PK\x03\x04", wav(RAMP)[:24]])
def test_a_file_that_holds_no_array_is_named(file, data):
    with pytest.raises(LoadError, match="entrée 1"):
        echo().run(file(data))


def test_a_wav_cut_short_is_refused_but_a_streamed_one_is_read(file):
    whole = wav(np.tile(RAMP, 100))
    with pytest.raises(LoadError, match="cut short"):
        echo().run(file(whole[:600]))
    streamed = whole.replace(b"data" + struct.pack("<I", 1000), b"data\xff\xff\xff\xff")
    assert streamed != whole
    assert echo().run(file(streamed)).outputs["y"].shape == (500,)
