from itertools import permutations

import pytest

from brakeline.pipeline.scan.fingerprint import fingerprints
from brakeline.pipeline.scan.languages import BY_SUFFIX
from tests.pipeline.scan.samples import BY_LANGUAGE

# Beginnings and endings that would mean something else if they ran into a neighbour's.
AWKWARD = [
    "",
    "\0",
    "(a) {",
    "{ a }.",
    "a = b",
    "a,",
    "'one\ntwo",
    '"""one\ntwo"""',
    "x = require('a')",
    "a\n# CPD-OFF\n// CPD-OFF\nb\n",
]


@pytest.mark.parametrize("suffix", BY_LANGUAGE)
def test_a_fingerprint_does_not_depend_on_the_files_made_with_it(suffix):
    language = BY_SUFFIX[suffix]
    contents = [text.encode() for text in ["".join(BY_LANGUAGE[suffix]), *AWKWARD]]
    alone = {content: fingerprints([content], language)[0] for content in contents}
    together = [content for pair in permutations(contents, 2) for content in pair]
    assert fingerprints(together, language) == [alone[content] for content in together]
