"""Shapes as people type them."""

import re

_CROSSED = re.compile(r"(?<=[\d?A-Z])x(?=[\d?A-Z-])|(?<=[\d?])x(?=[a-z])|(?<=[a-z])x(?=\d)|\s+x\s+|\s*×\s*")


_SPACED = re.compile(r"(-?[\d_]+|\?)(\s+([\d_]+|-1|\?))+")


def split_shape(text: str) -> list[str]:
    """The dims of "1,3,H,W", "[1, 3, 224, 224]", "(7,)", "[1 3 224 224]" or "1x3x224x224"."""
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "()") and _is_balanced(text[1:-1]):
        text = text[1:-1].strip()
    if not text:
        return []
    if _SPACED.fullmatch(text):
        return text.split()
    pieces = [""]
    for piece in text.split(","):
        pieces[-1] += piece
        if _is_balanced(pieces[-1]):
            pieces.append("")
        else:
            pieces[-1] += ","
    dims = [piece.strip() for piece in pieces[:-1]] + [piece for piece in pieces[-1:] if piece]
    if len(dims) == 1:
        return _CROSSED.split(dims[0])
    return dims if dims[-1] else dims[:-1]


def _is_balanced(text: str) -> bool:
    depth = 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return False
    return depth == 0
