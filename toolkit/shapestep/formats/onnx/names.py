"""Names in ONNX files: decoding them, keeping them unique, and domains as dialects."""

from collections.abc import Iterable

from onnx import OperatorSetIdProto


def text(name: str | bytes) -> str:
    """A string field as text. Protobuf has decoded it already, unless it is not valid UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def dialect_of(domain: str) -> str:
    return "onnx" if domain in ("", "ai.onnx") else text(domain)


def domain_of(dialect: str) -> str:
    return "" if dialect == "onnx" else dialect


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {dialect_of(entry.domain): entry.version for entry in imports}


class Namespace:
    """Hands out names that differ from each other."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._suffixes: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """`wanted` if it is free, or else `wanted` with a number."""
        name = wanted
        while name in self.taken:
            self._suffixes[wanted] = suffix = self._suffixes.get(wanted, 1) + 1
            name = f"{wanted}_{suffix}"
        self.taken.add(name)
        return name

    def claim_all(self, wanted: list[str]) -> list[str | None]:
        """Each name that is free and not empty, and None for the others, which can then never steal one."""
        return [self.claim(name) if name and name not in self.taken else None for name in wanted]
