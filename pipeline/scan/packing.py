"""Large values pass between phases as one compressed string, which is smaller and quicker to store."""

import base64
import zlib


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))
