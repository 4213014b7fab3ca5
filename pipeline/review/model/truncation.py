"""Notice that a server cut a prompt to fit its context. Ollama does, and only its count of tokens tells."""

import re

from brakeline.pipeline.review.model.pieces import tokens_in

# Tokenizers split text at least here: between words, numbers and runs of punctuation.
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^\w\s]{2,}|(?<= )[^\w\s](?= )")
# Some gateways only guess their counts, at four bytes a token.
_MOST_BYTES_A_TOKEN = 5
_SMALLEST_CONTEXT = 2_048
# One whole prompt in 45 has a round count by chance, so that alone is no sign of a cut.
_WELL_UNDER = 0.8


def was_cut(prompt: str, counted: int | None) -> bool:
    """Whether the count is fewer than the prompt can have, or stops just where a context does."""
    if counted is None:
        return False
    size = len(prompt.encode(errors="replace"))
    if counted < min(len(_AT_LEAST_A_TOKEN.findall(prompt)), size // _MOST_BYTES_A_TOKEN):
        return True
    # A server keeps its whole context or half of it, give or take a few tokens that open the prompt.
    kept = range(max(counted - 4, _SMALLEST_CONTEXT), counted + 2)
    if any(length.bit_count() == 1 for length in kept):
        return True
    is_round = any(length % 512 == 0 or length % 500 == 0 for length in kept)
    return is_round and counted < _WELL_UNDER * tokens_in(prompt)


def could_be_cut(prompt: str) -> bool:
    return tokens_in(prompt) > _SMALLEST_CONTEXT
