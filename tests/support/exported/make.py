"""Export the probes and record torch's answers. It needs torch, which the tests do not.

python make.py [NAME ...]
"""

import io
import json
import sys
import zipfile
from pathlib import Path

import image_probes
import numpy as np
import probes
import torch


def without_traces(record):
    """Stack traces hold local paths, and the other notes only take room."""
    if "target" in record and "metadata" in record:
        record["metadata"] = {
            key: text for key, text in record["metadata"].items() if key == "nn_module_stack"
        }
    return record


def save(program, path):
    """As torch saves it, but compressed, and without the pickled sample inputs."""
    torch.export.save(program, saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(".json"):
                data = json.dumps(json.loads(data, object_hook=without_traces), separators=(",", ":"))
            if "sample_inputs" not in name and "serialization_id" not in name:
                target.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)


def record(model, path):
    """For each size, the inputs and outputs: their types and shapes as JSON, and all elements in one row."""
    cases, elements = [], []
    for sizes in model.sizes:
        inputs = model.inputs(*sizes)
        outputs = torch.utils._pytree.tree_leaves(model(*inputs))
        sides = [[torch.as_tensor(each).detach() for each in side] for side in (inputs, outputs)]
        cases.append([[(str(x.dtype).removeprefix("torch."), x.shape) for x in side] for side in sides])
        elements += [x.float().flatten().numpy() for side in sides for x in side]
    np.savez_compressed(path, cases=json.dumps(cases).encode(), elements=np.concatenate(elements))


def make(kind, folder):
    torch.manual_seed(0)
    model, name = kind().eval(), kind.__name__.lower()
    program = torch.export.export(model, model.inputs(*model.sizes[0]), dynamic_shapes=model.dynamic())
    save(program, folder / f"{name}.pt2")
    record(model, folder / f"{name}.npz")
    save(program.run_decompositions(), folder / f"{name}.core.pt2")


if __name__ == "__main__":
    for kind in (*probes.PROGRAMS, *image_probes.PROGRAMS):
        if kind.__name__.lower() in sys.argv or len(sys.argv) == 1:
            make(kind, Path(__file__).parent)
