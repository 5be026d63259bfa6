"""Getting in from PyTorch, and back to the user's own lines."""

import copy
import zipfile

import numpy as np
import pytest

import shapestep
from shapestep.errors import LoadError, UsageError
from support.checks import assert_same

JOIN = "skip_net.py:16 in skip: torch.cat([x, up], 1)"
POOLING = "skip_net.py:14 in skip.pool: down = self.pool(x)"


@pytest.fixture(scope="module")
def net(torch):
    from support.skip_net import Net

    torch.manual_seed(0)
    return Net().eval()


@pytest.fixture(scope="module")
def models(torch, net, tmp_path_factory):
    folder, example = tmp_path_factory.mktemp("exports"), (torch.randn(2, 3, 8, 12),)
    program = torch.export.export(net, example, dynamic_shapes=({2: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, folder / "net.pt2")
    torch.onnx.export(program, f=folder / "net.onnx", verbose=False)
    return {
        "module": shapestep.from_torch(net, example, ({2: "height"},)),
        "program": shapestep.load(program),
        "pt2": shapestep.load(folder / "net.pt2"),
        "onnx": shapestep.load(folder / "net.onnx"),
    }


each_way = pytest.mark.parametrize("way", ["module", "program", "pt2", "onnx"])


@each_way
def test_an_odd_height_names_the_lines_of_the_join_and_of_the_pooling(models, way):
    [error] = models[way].override(dims={"height": 9}).infer().errors
    assert JOIN in error.message and POOLING in error.message and "height=9" in error.message


@each_way
def test_requirements_and_why_show_lines(models, way):
    inference = models[way].infer()
    assert JOIN in next(line for line in repr(inference).splitlines() if "height % 2 == 0" in line)
    assert POOLING in repr(inference.why("max_pool2d", 2))


@each_way
def test_the_exporters_symbol_is_hidden_and_still_answers(models, way):
    [symbol] = models["onnx"].inputs.symbols
    assert symbol[1:].isdigit() and symbol in models["onnx"].infer().to_dict()["inputs"]["x"]
    model = models[way].override(assume=f"{symbol} <= 64")
    assert symbol not in repr(model) + repr(model.override(dims={symbol: 9})) + str(model.listing())
    assert model.override(dims={symbol: 10}).infer().shape("x") == (2, 3, 10, 12)


@pytest.mark.parametrize("way", ["module", "onnx"])
def test_the_export_agrees_with_eager_pytorch(models, net, way):
    result = models[way].compare(net)
    assert result.finding is None and len(result.sizes) >= 3


@pytest.mark.parametrize("way", ["pt2", "onnx"])
@pytest.mark.parametrize(("changed", "line"), [("head", "skip_net.py:26"), ("skip.body", "skip_net.py:15")])
def test_a_changed_weight_is_traced_to_its_module(models, net, way, changed, line):
    other = copy.deepcopy(net).train()
    next(other.get_submodule(changed).parameters()).data *= 2
    result = models[way].compare(other)
    assert not result.ok and f"differs is '{changed}" in repr(result) and line in repr(result)
    assert other.skip.body[1].training and other.skip.body[1].num_batches_tracked == 0


def test_a_wrapper_around_the_exported_module_does_not_hide_the_place(torch, models, net):
    other = torch.nn.Sequential(copy.deepcopy(net))
    other[0].head.bias.data += 1
    assert "differs is '0.head'" in repr(models["pt2"].compare(other))


def test_a_report_has_no_paths_and_no_code(models, tmp_path):
    report = models["onnx"].override(dims={"height": 9}).report(tmp_path / "bug.zip")
    with zipfile.ZipFile(report.path) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"node_cat" in contents and b"skip_net" not in contents and b"torch.cat" not in contents


def test_dims_keep_the_users_names_through_nested_and_fixed_arguments(torch):
    class Mix(torch.nn.Module):
        def forward(self, pair, times, *, mask):
            return {"sum": (pair[0][:, ::2] + pair[1]) * times * mask["keep"]}

    frames = torch.export.Dim("frames", min=2)
    shapes = {
        "pair": [{0: "rows", 1: 2 * frames}, ("rows", frames)],
        "times": None,
        "mask": {"keep": {0: "rows"}},
    }
    args, kwargs = ([torch.ones(3, 8), torch.ones(3, 4)], 2), {"mask": {"keep": torch.ones(3, 1)}}
    model = shapestep.from_torch(Mix(), args, shapes, kwargs=kwargs)
    assert [*model.infer().to_dict()["inputs"].values()] == [
        ["rows", "2 * frames"],
        ["rows", "frames"],
        ["rows", 1],
    ]
    assert model.compare(Mix()).finding is None


def test_a_failed_export_gives_torchs_reason_and_the_line(torch):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(LoadError, match=r"(?s)cannot export Branching.*data-dependent.*x if x\.sum\(\) > 0"):
        shapestep.from_torch(Branching(), torch.ones(2))
    with pytest.raises(UsageError, match="from_torch"):
        shapestep.load(Branching())


def test_a_model_keeps_the_weights_that_it_was_made_with(torch):
    layer = torch.nn.Linear(1100, 1000, bias=False)
    model, expected = shapestep.from_torch(layer, torch.ones(1, 1100)), layer.weight.detach().sum(1).numpy()
    layer.weight.data.zero_()
    [got] = model.run([np.ones((1, 1100), np.float32)]).outputs.values()
    np.testing.assert_allclose(got[0], expected, atol=1e-4)


def test_a_module_that_keeps_state_agrees_and_is_left_as_it_was(torch):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(1))

        def forward(self, x):
            self.count += 1
            return x.mul_(2) + self.count

    counter = Counter()
    buffer, result = counter.count, shapestep.from_torch(counter, torch.ones(3), ({0: "n"},)).compare(counter)
    assert result.finding is None and len(result.sizes) > 1
    assert counter.count is buffer and buffer.item() == 0


def test_fractional_scales_and_medians_are_torchs_at_every_size(torch):
    class Probe(torch.nn.Module):
        def forward(self, x):
            cases = [(mode, scale) for mode in ("nearest", "nearest-exact") for scale in (1.3, 2.3)]
            resize = torch.nn.functional.interpolate
            resized = [resize(y, scale_factor=scale, mode=mode) for mode, scale in cases for y in (x[0], x)]
            return *resized, *x.median(2), x.median(), x.logcumsumexp(3)

    model = shapestep.from_torch(Probe(), torch.ones(1, 2, 9, 3), ({2: "rows"},))
    for rows in (3, 20, 120):
        x = torch.randn(1, 2, rows, 3, generator=torch.Generator().manual_seed(rows))
        assert_same(list(model.run([x.numpy()]).outputs.values()), [y.numpy() for y in Probe()(x)])
