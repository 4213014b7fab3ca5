"""Code that only declares is not a copy, however long and alike it is."""

from textwrap import indent

import pytest

from brakeline.pipeline.scan.source import why_not_source
from tests.pipeline.scan.samples import BY_LANGUAGE, TOTALS, find, places

# For each suffix: what is around the declarations, and some that are varied enough to pass for logic.
DECLARATIONS = {
    ".py": (
        "class A(Base):\n%s",
        "    a: dict[str, int] = Field(default_factory=dict, ge=-1)\n    b: A | None = None\n"
        '    @route.get("/a", codes={s.GONE: {"model": P}}, on=lambda a: not a)\n'
        "    async def c(self, *d: list[A], e=(1, 2), **f) -> A.B:\n        raise\n",
    ),
    ".js": (
        "class A {\n%s}\n",
        "@on({ a: [1, b.c], d: !e })\n@f(g.h(1), -2)\nstatic i = j?.k ?? new L(m + 1);\n",
    ),
    ".ts": (
        "export interface A<E> extends B {\n%s}\n",
        "<T extends H<E> = H<E>>(a: T, ...b: [T, E]): A<E>\nc?(d: keyof E): void;\n"
        "readonly [e: string]: (f: E[]) => E | null\nnew (g: { h: typeof i }): A<E>\n",
    ),
    ".go": (
        "package a\ntype A interface {\n%s}\n",
        "B(c context.Context, d ...*E) (map[string][]F, error)\nG(h func(int) bool) <-chan struct{}\n",
    ),
    ".rs": (
        "pub trait A<'a>: B {\n%s}\n",
        '#[cfg(any(unix, feature = "a"))]\nfn b<T: C + ?Sized>(&mut self, d: &\'a [T]) -> Result<(), e::E>;\n'
        "type F: Into<Box<dyn G>>;\n",
    ),
    ".java": (
        "interface A<T> {\n%s}\n",
        '@Get({"/a"}) @To(B.class)\n<U extends T> List<? super U> c(final int[] e, U... f) throws G;\n'
        "int H = 1 << 2;\n",
    ),
    ".cs": (
        "interface A<T> {\n%s}\n",
        '[Route("a", Order = 1)]\nTask<T?> B<U>(ref int[] c, out U d, string e = null) where U : new();\n'
        "List<T> F { get; set; }\n",
    ),
    ".h": (
        "%s",
        "extern const char *a(struct b **c, size_t d[], ...);\ntypedef int (*e)(void *f, unsigned long g);\n"
        "struct h { int i : 3; volatile j k[2 * L]; };\n",
    ),
    ".php": (
        "<?php\ninterface A {\n%s}\n",
        "#[Route('/a', methods: ['GET'])]\nstatic function b(?C $d, int|E &$e = 1, ...$f): static;\n"
        "const G = H::I . 'j';\n",
    ),
    ".kt": (
        "interface A<T> {\n%s}\n",
        "@Get([B::class])\nsuspend fun <U : T> c(vararg d: U?, e: (Int) -> Unit = ::f): List<out U>\n"
        "val g: Map<String, *>\n",
    ),
    ".swift": (
        "protocol A: B {\n%s}\n",
        "@available(iOS 13, *)\nfunc c<T: D>(_ e: inout [T], f: @escaping (T?) -> Void) async throws -> T\n"
        "var g: [String: Int] { get set }\n",
    ),
    ".scala": (
        "trait A[+T] extends B {\n%s}\n",
        '@deprecated("a", "1")\ndef c[U >: T](d: => U, e: Int*)(implicit f: G[U]): Either[H.I, (U, T)]\n'
        "protected val j: K => Unit\n",
    ),
}


@pytest.mark.parametrize("suffix", DECLARATIONS)
def test_declarations_are_not_copies(suffix):
    around, some = DECLARATIONS[suffix]
    assert find(dict.fromkeys([f"a{suffix}", f"b{suffix}"], around % indent(some * 4, "  "))) == []


def test_a_long_signature_does_not_make_different_bodies_near_copies():
    header = "def f(\n" + "".join(f"    a{n}: dict[str, A{n}] | None = None,\n" for n in range(20)) + "):\n"
    bodies = (
        "    for a in a0.rows:\n        if a.size > 2:\n            yield a1.get(a, None), a2.name, a3[0]\n",
        "    with a0.rows(a1.size) as b:\n        b.get = {**a2, 'k': not a3} or -a4 * 2\n    del a5.name\n",
    )
    assert find({"a.py": header + bodies[0], "b.py": header + bodies[1]}) == []


@pytest.mark.parametrize(
    ("suffix", "around"),
    [
        (".java", "interface A {\ndefault %s}\n"),
        (".java", "class A { Object a = new B() {\n%s}; }\n"),
        (".rs", "trait A {\n%s}\n"),
        (".ts", "class A { a =\n%s}\n"),
        (".php", "<?php namespace A {\n%s}\n"),
        (".scala", "package a { object B {\n%s} }\n"),
    ],
)
def test_code_inside_a_declaration_is_still_found(suffix, around):
    head, function, tail = BY_LANGUAGE[suffix]
    [group] = find({f"a{suffix}": around % function, f"b{suffix}": head + function + tail})
    assert [member["function"] for member in group["members"]] == ["score", "score"]


def test_a_fragment_does_not_run_on_into_the_next_declarations():
    loose = "".join(line[4:] for line in TOTALS.splitlines(True)[1:8]) + "@cache\n@route('/a')\n"
    [group] = find({"a.py": loose + "def f(): pass\n", "b.py": loose + "def g(a): pass\n"})
    assert places(group) == [("a.py", 1, 7), ("b.py", 1, 7)]


def test_pmds_annotations_hide_a_region():
    method = BY_LANGUAGE[".java"][1]
    start, end = (f'@SuppressWarnings("CPD-{edge}")\n' for edge in ("START", "END"))
    hidden = f"class A {{\n{start}{method}{end}int a;\n{method}}}"
    [group] = find({"a.java": hidden, "b.java": "".join(BY_LANGUAGE[".java"])})
    assert places(group) == [("a.java", 17, 28), ("b.java", 2, 13)]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import a.B;\n" * 50 + '@jakarta.annotation.Generated(\n"a")\nclass A {}', "generated"),
        ('namespace A {\n  [GeneratedCode("a", "1")]\n  [B]\n  public class C {}\n}', "generated"),
        ("class A {\n    @Generated(event = INSERT)\n    long id;\n}", None),
    ],
)
def test_an_annotation_marks_a_whole_type_as_generated(code, reason):
    assert why_not_source(code) == reason
