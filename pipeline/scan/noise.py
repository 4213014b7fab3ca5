"""Tell a copy from code that only has the same shape: tables, declarations, runs of similar calls."""

import numpy as np

from brakeline.pipeline.scan.corpus import Corpus, Span
from brakeline.pipeline.scan.tokens import CALLED, LITERAL, MEMBER, VARIABLE, sign_set

_BLIND = bytes(min(sign, MEMBER) for sign in range(256))
# Twenty tokens in a row with no keyword, operator, attribute or call.
_IS_DATA = bytes(sign in b"\x01\x02,:;=[]{}()-" or sign >= MEMBER for sign in range(256))
_TABLE = b"\1" * 20
_TELLING = sign_set(bytes([VARIABLE, LITERAL, CALLED]))
_SAMPLE = 600
_MOST_FAMILIES = 32

# In distinct runs of four signs. Fifty tokens of ordinary logic have about forty; a table has under ten.
MONOTONOUS = 22
RICH_FUNCTION = 30
RICH_OUTLINE = 45
RICH_FRAGMENT = 60


def blind(signs: bytes) -> bytes:
    """With all attribute and keyword names alike."""
    return signs.translate(_BLIND)


def variety(signs: bytes) -> int:
    """How much structure the code has, counting what it repeats once."""
    sample = blind(signs[:_SAMPLE])
    return len(set(np.ndarray(max(0, len(sample) - 3), "<u4", sample, strides=(1,)).tolist()))


def logic(signs: bytes) -> bytes:
    """The code without its data tables."""
    marks, kept, at = signs.translate(_IS_DATA) + b"\0", [], 0
    while (table := marks.find(_TABLE, at)) >= 0:
        kept.append(signs[at:table])
        at = marks.index(0, table)
    return bytes([LITERAL]).join([*kept, signs[at:]])


def copies(corpus: Corpus, spans: list[Span], min_tokens: int, *, functions: bool) -> list[list[Span]]:
    """Split places that have one shape into the sets that are worth reporting as copies of each other."""
    signs = corpus.signs[corpus.token_range(spans[0])]
    code = logic(signs)
    structure = variety(code)
    if not functions and (structure < min(MONOTONOUS, min_tokens * 0.44) or len(code) < min_tokens * 0.6):
        return []
    if structure >= (RICH_FUNCTION if functions else RICH_FRAGMENT):
        return [spans]
    # So little structure could be chance, so the names and values must mostly agree as well.
    telling = np.flatnonzero(_TELLING[np.frombuffer(signs, np.uint8)])
    firsts = corpus.token_starts[[span.start for span in spans]]
    words = corpus.words[firsts[:, None] + telling]
    needed = len(telling) * (0.5 if functions else 0.7)
    left = np.arange(len(spans))
    families: list[list[Span]] = []
    for _ in range(_MOST_FAMILIES):
        if len(left) < 2:
            return families
        agree = (words[left] == words[left[0]]).sum(axis=1) >= needed
        if agree.sum() > 1:
            families.append([spans[place] for place in left[agree].tolist()])
        left = left[~agree]
    identical: dict[bytes, list[Span]] = {}
    for place in left.tolist():
        identical.setdefault(words[place].tobytes(), []).append(spans[place])
    return families + [family for family in identical.values() if len(family) > 1]
