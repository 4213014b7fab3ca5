import sysconfig
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brakeline.pipeline.scan import python_lexer, syntax
from brakeline.pipeline.scan.fingerprint import fingerprints, sections
from brakeline.pipeline.scan.languages import BY_NAME

PYTHON = BY_NAME["python"]


def tokens(flat):
    starts, keys = {0, *flat.boundaries.tolist()}, set(flat.keys.tolist())
    texts = [flat.spellings[each] for each in flat.texts]
    each = zip(texts, flat.kinds.tolist(), flat.first_bytes.tolist(), strict=True)
    return [(*token, at in starts, at in keys) for at, token in enumerate(each)], sorted(
        zip(flat.functions.tolist(), flat.labels, strict=True)
    )


@pytest.mark.parametrize(
    "code",
    [
        "",
        "# only a comment",
        "x = 1.e-5 + .5j - 0xFF_0 * 1_000 // 2 ** -3 if a is not b else c not in d",
        "x = ('a'  # why\n  rb'b\\'' f\"{c!r}\")\ny = '''one\n'two' \"\"\"''' \\\n  'three'\n",
        "café = naïve(x[::2], y[a:b], ...) if z else'é'\n",
        "@a\n@b.c(d=1)\nasync def f(a=g(k=1), *, b: int = 2) -> h(n=3):\n\tawait a\n\treturn lambda p=1: p\n",
        "class A(B, metaclass=M):\n    def f(self): ...\n    class C: pass\n\n  # aside\n    x: int = 1\n",
        "try:\n    import a\n    from b import (c,\n d)\nexcept* E as e: import f\nelse:\n    pass\n",
        "def f():\n    def g():\n        if a:\n            b\n        elif c: d\n",
        "f(key=lambda a, b=2: a, c=3)\n",
        "print(type(x))\ntype = match = 1\nwhile (n := n - 1): exec(n)\n",
    ],
)
def test_it_gives_the_parsers_tokens(code):
    assert tokens(python_lexer.flatten(code.encode())) == tokens(syntax.flatten(code.encode(), PYTHON))


def test_it_gives_the_parsers_tokens_for_real_code():
    library = Path(sysconfig.get_path("stdlib"))
    files = [file for package in ("asyncio", "email", "logging") for file in (library / package).glob("*.py")]
    lexed = {file: flat for file in files if (flat := python_lexer.flatten(file.read_bytes()))}
    assert len(lexed) > 0.8 * len(files) > 0
    for file, flat in lexed.items():
        assert tokens(flat) == tokens(syntax.flatten(file.read_bytes(), PYTHON)), file


@pytest.mark.parametrize(
    "code",
    [
        "match x:\n    case 1:\n        pass\n",
        "type A = int\n",
        "def f[T](a=1): pass\n",
        "print 'old'\n",
        "a; b\n",
        'f"{a["b"]}"\n',
        "f(a\n",
        "a)(\n",
        "x = 'open\n",
        "if a:\nb\n",
        "import a:\n  b\n",
        "a\n  b\n",
        "if a:\n    b\n  c\n",
        "if lambda: 1: pass\n",
        '\\""" ' * 100_000,
    ],
    ids=lambda code: code[:20],
)
def test_what_it_cannot_be_sure_of_is_left_to_the_parser(code):
    assert python_lexer.flatten(code.encode()) is None


WORDS = "def async if else lambda import type not in a 1 'b' ( ) : = , @ # ..."
PIECES = [*WORDS.split(), "\n", "\n ", "\\\n"]


@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14))
def test_any_jumble_of_tokens_gets_a_fingerprint(pieces):
    assert not sections(*fingerprints([" ".join(pieces).encode()], PYTHON)).skipped
