"""Giving each tensor of the reference its twin, and measuring what each layer adds on exact inputs.

The other model runs node by node, and every tensor that has a twin is replaced by the reference's. So no
error builds up, and the numbers can tell twins apart however bad the model's outputs are. Where a layer
destroys its result, its place in the graph or its name decides.
"""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

import numpy as np

from shapestep.compare.accuracy.encoding import Encoding, converts, encoding_of
from shapestep.compare.accuracy.meter import Meter
from shapestep.compare.accuracy.tape import Tape
from shapestep.compare.accuracy.twin import Twin, reals
from shapestep.compare.difference import is_float
from shapestep.errors import RunError
from shapestep.ir import Value
from shapestep.ops import Datum, Op
from shapestep.ops.creation import Random
from shapestep.ops.elementwise import Add, Clip, Relu
from shapestep_kernels.arrays import Array

_SAMPLES = 512
_SAME = 1e-9
_LIKE = 0.15
"""The most noise, as a share of the signal, with which the numbers alone vouch for a twin."""
_CLEARLY_BETTER = 0.5
_FOLDED, _FUSED = 4, 128
"""How many tensors may be folded into an op that is still there, and fused into a new one."""
_RUINED = 0.03
_AFFIXES = re.compile(
    r"^(QLinear|DynamicQuantize|Fused|Q(?=[A-Z]))|(NBits|Bnb4|BlockQuantized|IntegerToFloat)$"
)


def match_twins(
    reference: Tape, other: Tape, inputs: Mapping[Value, Value], outputs: Mapping[Value, Value]
) -> list[Twin]:
    """The twins in the other model's running order. `inputs` and `outputs` pair the two models' own."""
    return _Matcher(reference, other, outputs).run(inputs)


class _Matcher:
    def __init__(self, reference: Tape, other: Tape, outputs: Mapping[Value, Value]) -> None:
        self.reference, self.other = reference, other
        self.outputs = {theirs: ours for ours, theirs in outputs.items()}
        self.twins: dict[Value, Twin] = {}
        self.twin_of: dict[Value, Twin] = {}
        """By alias."""
        self.behind: dict[Value, dict[Twin, Value]] = {}
        """For a tensor that has no twin: the nearest that it comes from."""
        self.own: dict[Value, Datum] = {}
        """What the other model's ops made of exact inputs, for as long as it is still to be read."""
        self.places = {op: place for tape in (reference, other) for place, op in enumerate(tape.ops)}
        self.shapes: dict[Value, tuple[int, ...]] = {}
        self.live: set[Value] = set()
        """The reference's tensors that an error can reach."""
        self.roots: list[Value] = []
        """Its first floats, such as embeddings and masks."""
        self.named: dict[str, list[Value]] = defaultdict(list)
        self._continuing: dict[Op, bool] = {}
        self._survey()

    def _survey(self) -> None:
        tape = self.reference
        for value in (*tape.case.data, *(value for op in tape.ops for value in op.node.results)):
            op, datum = tape.producers.get(value), tape[value]
            is_reached = bool(op and op.category != "measure" and not self.live.isdisjoint(op.node.reads))
            if isinstance(datum, np.ndarray) and is_float(datum.dtype) and datum.dtype.kind != "c":
                self.shapes[value] = datum.shape
                self.named[value.name].append(value)
                self.roots += [] if is_reached else [value]
            if is_reached or value in self.shapes:
                self.live.add(value)

    def run(self, inputs: Mapping[Value, Value]) -> list[Twin]:
        other, run = self.other, self.other.new_run()
        for ours, theirs in inputs.items():
            self.own[theirs] = other[theirs]
            if ours in self.shapes and (encoding := encoding_of(other, theirs, other[theirs])):
                self._add_alias(self._new_twin(ours, None, {}), theirs, encoding)
        for op in other.ops:
            try:
                read = self._own if converts(op) and self._continues(op) else self._exact
                results = None if isinstance(op, Random) else other.evaluate(op, read, run)
            except RunError:  # Exact floats may not fit a size that the other model took from its own.
                results = None
            self.own |= results or {value: other[value] for value in op.node.results}
            sources = self._sources(op)
            for value in op.node.results:
                self._place(op, value, sources)
            for value in op.node.reads:
                if other.consumers[value][-1] is op:
                    self.own.pop(value, None)
        return list(self.twins.values())

    def _own(self, value: Value) -> Datum:
        return self.own[value] if value in self.own else self.other[value]

    def _exact(self, value: Value) -> Datum:
        twin = self.twin_of.get(value)
        return twin.aliases[value].encode(twin.exact) if twin else self._own(value)

    def _continues(self, op: Op) -> bool:
        """Whether a conversion re-encodes a twin, and is not itself an op of the reference."""
        if op not in self._continuing:
            is_twin = op.node.input(0) in self.twin_of
            self._continuing[op] = is_twin and not self._counterparts(op, self._sources(op))
        return self._continuing[op]

    def _sources(self, op: Op) -> dict[Twin, Value]:
        sources: dict[Twin, Value] = {}
        for value in op.node.reads if op.category != "measure" else ():
            sources |= {self.twin_of[value]: value} if value in self.twin_of else self.behind.get(value, {})
        return sources

    def _place(self, op: Op, value: Value, sources: dict[Twin, Value]) -> None:
        encoding = encoding_of(self.other, value, self.own[value])
        if encoding and converts(op) and self._continues(op):
            twin = self.twin_of[op.node.input(0)]
            if (clamped := self._folded_clamp(twin, value, encoding)) is not None:
                twin = self._clamped_twin(twin, clamped, op)
            self._add_alias(twin, value, encoding)
            return
        tensor = self._best(op, value, encoding, sources) if encoding else None
        if encoding and tensor is not None and not self._awaits_bias(op, value, tensor):
            self._add_alias(self._new_twin(tensor, op, sources), value, encoding)
        else:
            self.behind[value] = sources

    def _clamped_twin(self, before: Twin, clamped: Value, quantize: Op) -> Twin:
        """An op and its folded clamp are one layer, as they are to the quantizer."""
        alias = quantize.node.input(0)
        is_rounded = any(encoding.is_narrow for encoding in before.aliases.values())
        if is_rounded or not before.ops or len(self.other.consumers[alias]) > 1:
            self._measure(before, alias)
            return self._new_twin(clamped, quantize, {before: alias})
        del self.twins[before.tensor]
        for each in before.aliases:
            del self.twin_of[each]
            self.behind[each] = before.sources
        return self._new_twin(clamped, quantize, before.sources)

    def _awaits_bias(self, op: Op, value: Value, tensor: Value) -> bool:
        """Dynamic quantization adds a Conv's bias in a later op. Before it, the sum may look like a twin."""
        source, readers = self.reference.producers.get(tensor), self.other.consumers.get(value, [])
        if not (source and source.category == "layer" and source.node.reads[2:]) or op.category == "layer":
            return False
        if len(readers) != 1 or not isinstance(readers[0], Add):
            return False
        if not all(each is value or self.other.is_static(each) for each in readers[0].node.reads):
            return False
        (biased,) = self.other.evaluate(readers[0], self._own, self.other.new_run()).values()
        if np.shape(biased) != self.shapes[tensor]:  # type: ignore[arg-type]
            return False
        with_bias, without = (self._noise(tensor, _sample(each, None)) for each in (biased, self.own[value]))
        return with_bias < without

    def _folded_clamp(self, twin: Twin, value: Value, encoding: Encoding) -> Value | None:
        """Quantizers drop a ReLU or a Clip, and let the range of the next Quantize do its work."""
        readers = self.reference.consumers.get(twin.tensor, [])
        if not (encoding.quantization and len(readers) == 1 and isinstance(readers[0], Relu | Clip)):
            return None
        clamped, later = readers[0].node.output(), [value]
        for each in later:
            for op in self.other.consumers.get(each, ()):
                if isinstance(op, Relu | Clip):
                    return None
                later += op.node.results if converts(op) else []
        sample = _sample(self.own[value], encoding)
        is_closer = self._noise(clamped, sample) <= self._noise(twin.tensor, sample)
        return clamped if clamped not in self.twins and is_closer else None

    def _counterparts(self, op: Op, sources: Iterable[Twin]) -> list[Value]:
        """The results of the reference's like ops on the same tensors."""
        tensors, stem = {source.tensor for source in sources}, _stem(op)
        readers = self.reference.consumers.get(next(iter(tensors)), []) if tensors else []
        alike = (each for each in readers if _stem(each) == stem and tensors <= {*each.node.reads})
        made = [value for each in alike for value in each.node.results]
        made = made if tensors else [v for v in self.roots if _stem(self.reference.producers.get(v)) == stem]
        return [value for value in made if value in self.shapes and value not in self.twins]

    def _best(self, op: Op, value: Value, encoding: Encoding, sources: dict[Twin, Value]) -> Value | None:
        shape, sample = np.shape(self.own[value]), _sample(self.own[value], encoding)  # type: ignore[arg-type]

        def closest(candidates: Iterable[Value]) -> tuple[Value | None, float]:
            """The first of them, unless a later one is clearly better."""
            best, least = None, np.inf
            for each in candidates:
                if least > _SAME and self.shapes.get(each) == shape and each not in self.twins:
                    noise = self._noise(each, sample)
                    if best is None or noise < _CLEARLY_BETTER * least:
                        best, least = each, noise
            return best, least

        named = self.named.get(value.name) or self.named.get(value.name.removesuffix("_quantized"), [])
        direct = sorted(self._counterparts(op, sources), key=lambda each: each not in named)
        best, noise = closest([*direct, *(v for each in direct for v in self._downstream([each], _FOLDED))])
        if noise <= _LIKE:
            return best
        reachable = self._downstream([source.tensor for source in sources], _FUSED) if sources else self.roots
        fused, fused_noise = closest(reachable)
        if fused_noise <= (_LIKE if sample.size > 8 else 1e-3):
            return fused
        # The layer has ruined its result, so only its place or its name can tell.
        known = [each for each in (*named, self.outputs.get(value)) if each and each in reachable]
        return closest(direct or known)[0] if noise > _CLEARLY_BETTER or not best else best

    def _downstream(self, starts: list[Value], most: int) -> list[Value]:
        """The reference's tensors that follow some, in running order, which keeps to one block at a time."""
        found, heap = dict[Value, None](), list[tuple[int, Op]]()
        queued: set[Op] = set()
        new = starts
        while len(found) < most:
            for op in (op for value in new for op in self.reference.consumers.get(value, ())):
                if op not in queued:
                    queued.add(op)
                    heapq.heappush(heap, (self.places[op], op))
            if not heap:
                break
            new = [v for v in heapq.heappop(heap)[1].node.results if v in self.live and v not in self.twins]
            found.update(dict.fromkeys(new))
        return list(found)

    def _noise(self, tensor: Value, sample: Array) -> float:
        """Of a sample against the reference's, as a share of that. Masks' fills are left out."""
        exact = _sample(self.reference[tensor], None)
        usable = np.abs(exact) < 1e18
        exact, errors = exact[usable], sample[usable] - exact[usable]
        noise = float(errors @ errors / (exact @ exact)) if errors.any() else 0.0
        return noise if noise < 1e6 else 1e6

    def _new_twin(self, tensor: Value, op: Op | None, read: dict[Twin, Value]) -> Twin:
        ops, reached = self._layer(self.reference, [tensor], self.twins, self.live)
        sources = {(twin := self.twins[v]): read.get(twin) or [*twin.aliases][-1] for v in reached}
        other_ops = [*self._layer(self.other, op.node.reads, self.twin_of, self.behind)[0], op] if op else []
        exact = reals(self.reference[tensor])
        self.twins[tensor] = Twin(self.reference, self.other, tensor, ops, other_ops, sources, Meter(exact))
        return self.twins[tensor]

    def _layer(
        self, tape: Tape, ends: list[Value], twinned: Mapping[Value, Twin], passable: Container[Value]
    ) -> tuple[list[Op], list[Value]]:
        """The ops between some tensors and the twins before them, and those twins."""
        ops, reached, worklist = set[Op](), dict[Value, None](), list(ends)
        for value in worklist:
            op = tape.producers.get(value)
            if value in twinned:
                reached[value] = None
            elif (
                op and op in self.places and op not in ops and value in passable and op.category != "measure"
            ):
                ops.add(op)
                worklist += op.node.reads
        repeatable = (op for op in ops if not isinstance(op, Random))
        return sorted(repeatable, key=self.places.__getitem__), list(reached)

    def _add_alias(self, twin: Twin, value: Value, encoding: Encoding) -> None:
        twin.aliases[value], self.twin_of[value] = encoding, twin
        readers = self.other.consumers.get(value, ())
        if (
            value in self.outputs
            or not readers
            or not all(converts(op) and self._continues(op) for op in readers)
        ):
            self._measure(twin, value)

    def _measure(self, twin: Twin, alias: Value) -> None:
        """The layer's own error. An input that had to be rounded on the way in is not held against it."""
        exact, made = twin.exact, twin.aliases[alias].decode(self.own[alias])
        if not twin.reads_narrow:
            twin.local_noise = twin.meter.noise(exact, made)
            return

        def rounded(source: Twin) -> Array:
            encoding = source.aliases[twin.sources[source]]
            return encoding.decode(encoding.encode(source.exact))

        try:
            if any(source.local_noise > _RUINED * source.meter.signal for source in _leaders(twin.sources)):
                made = twin.compute(lambda source: source.exact, exact_weights=False)
                for encoding in twin.aliases.values():
                    made = encoding.decode(encoding.encode(made))
            else:
                exact = twin.compute(rounded, exact_weights=True)
        except RunError:
            pass
        twin.local_noise = twin.meter.noise(exact, made)


def _leaders(twins: Iterable[Twin]) -> Iterable[Twin]:
    for twin in twins:
        while twin.leader:
            twin = twin.leader
        yield twin


def _stem(op: Op | None) -> str:
    """An op's name without what a quantizer adds to it."""
    return _AFFIXES.sub("", op.node.op) if op else ""


def _sample(datum: Datum, encoding: Encoding | None) -> Array:
    array = np.asarray(datum)
    if encoding and encoding.quantization and encoding.quantization.scale.size > 1:
        array, encoding = encoding.decode(array), None
    # An odd stride does not fall in step with the channels.
    sample = np.asarray(array.flat[:: array.size // _SAMPLES | 1])
    return (encoding.decode(sample) if encoding else sample).astype(float)
