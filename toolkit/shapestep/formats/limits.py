"""How much a file may make us build, whatever its format. A few bytes can claim any size."""

import lzma
import struct
import zipfile
import zlib

MAX_RANK = 64
"""NumPy's own limit."""

MAX_DENSE_BYTES = 1 << 30
"""Of one sparse tensor, once it is expanded."""

MAX_EXPANSION = 200
"""How many times its packed size the contents of a ZIP may be."""

FREELY_EXPANDED_BYTES = 1 << 24
"""So much is unpacked however well it was packed."""

ZIP_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    RuntimeError,
)
"""All that `zipfile` may raise on a damaged archive."""
