"""From a .pt2 archive to a module: the program's signature says which inputs are weights."""

from shapestep.errors import LoadError, unknown_name
from shapestep.formats.contents import Contents
from shapestep.formats.pt2.archive import TOO_OLD, Archive
from shapestep.formats.pt2.arguments import leaves
from shapestep.formats.pt2.graphs import Pt2GraphReader, UniqueNames
from shapestep.formats.pt2.records import Record, checked, variant
from shapestep.formats.pt2.symbols import AxisNames, Symbols
from shapestep.formats.pt2.weights import Store
from shapestep.ir import Declared, Graph, Module, Value

_SCHEMA_VERSIONS = (7, 8)
_STORED = ("parameter", "buffer", "tensor_constant")
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What reading raises on JSON that has another structure than a program's."""


def read(contents: Contents, signature: str | None = None, axis_names: AxisNames | None = None) -> Module:
    """`signature` chooses among the programs of an archive that has several."""
    archive = Archive(contents)
    programs = archive.programs
    if not programs:
        raise LoadError(
            f"{contents.label} holds no exported program, perhaps only code that AOTInductor compiled. "
            "Save the program with torch.export.save."
        )
    if signature is not None and signature not in programs:
        raise unknown_name("signature", signature, programs)
    key = signature or next(iter(programs))
    try:
        program = archive.json(programs[key])
        if (version := program["schema_version"]["major"]) not in _SCHEMA_VERSIONS:
            raise LoadError(
                f"{contents.label} has version {version!r:.20} of torch.export's format, and we read "
                f"{' and '.join(map(str, _SCHEMA_VERSIONS))}. Export it with torch 2.9 to 2.13, or as ONNX."
            )
        graph, symbols = _main_graph(
            program["graph_module"], Store(archive, key), contents.name, axis_names or {}
        )
        conditions = symbols.conditions(program)
    except _MALFORMED as error:
        why = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
        if archive.is_before_raw_weights:
            raise LoadError(f"{contents.label} cannot be read ({why:.200}). {TOO_OLD}") from None
        raise archive.damaged(f"its program is malformed ({why:.200})") from None
    several = tuple(programs) if len(programs) > 1 else ()
    return Module(
        "pt2",
        graph,
        contents.name,
        signature=key if several else None,
        signatures=several,
        conditions=conditions,
        symbol_synonyms=symbols.synonyms,
        path=contents.path,
    )


def _main_graph(module: Record, store: Store, name: str, axis_names: AxisNames) -> tuple[Graph, Symbols]:
    record, names = module["graph"], UniqueNames()
    tensors = record["tensor_values"]
    specs = [variant(spec) for spec in module["signature"]["input_specs"]]
    arguments = leaves(spec["arg"] for kind, spec in specs if kind == "user_input")
    fed = [content for tag, content in arguments if tag == "as_name"]
    symbols = Symbols({names.unique(each): tensors[each] for each in fed if each in tensors}, axis_names)
    reader = Pt2GraphReader(symbols, names)
    values = {each: symbols.inputs.get(each) or reader.value(record, each) for each in fed}
    inputs = list(values.values())
    for kind, spec in specs:
        if kind in _STORED:
            used, stored = spec["arg"]["name"], checked(str, spec[f"{kind}_name"])
            weights = store.weights(stored, tensors[used])
            label = names.unique(stored if "." in stored else checked(str, used))
            values[used] = Value(label, Declared(weights.dtype, weights.shape), constant=weights)
        elif kind == "token":  # It only orders the ops that have effects.
            values[spec["arg"]["name"]] = Value.of(names.unique("token"), [], "float32")
    # The other outputs are the new contents of mutated inputs and buffers, which torch does not return.
    kinds = [variant(spec)[0] for spec in module["signature"]["output_specs"]]
    pairs = zip(kinds, record["outputs"], strict=True)
    results = [output for kind, output in pairs if kind in ("user_output", "loss_output")]
    return reader.graph(inputs, reader.read(record, values, results), name), symbols
