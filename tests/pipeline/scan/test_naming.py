import pytest

from tests.pipeline.scan.samples import find

BODY = "{ if (a > b) { return a + b * c - d / e; } log(a, b[c]); return !f(a.x) ? 1 : 2; }"


@pytest.mark.parametrize(
    ("suffix", "code", "name"),
    [
        (".js", "A.prototype.f = function (a) BODY", "A.prototype.f"),
        (".js", "const g = (a) => BODY", "g"),
        (".js", "x = { h: function (a) BODY }", "h"),
        (".js", "exports.k = function own(a) BODY", "own"),
        (".js", "run(function (a) BODY)", None),
        (".ts", "class K { m = (a: number) => BODY }", "m"),
        (".cpp", "bool A::operator==(int a) BODY", "operator=="),
        (".cpp", "A& A::operator()(int a) BODY", "operator()"),
        (".cpp", "A::operator bool() const BODY", "operator bool"),
        (".cpp", "int& A::B::f(int a) BODY", "f"),
        (".cpp", "A::~A() BODY", "~A"),
        (".c", "int (*pick(int a))(int) BODY", "pick"),
        (".cs", "class A { public static A operator +(A a, A b) BODY }", "operator +"),
    ],
)
def test_a_function_is_called_what_its_readers_call_it(suffix, code, name):
    inside = BODY.replace("{", "{ OTHER;", 1).removesuffix("}") + "OTHER; }"
    files = {
        f"{path}{suffix}": code.replace("BODY", inside.replace("OTHER", other))
        for path, other in (("a", "n++"), ("b", "g(1, 2)"))
    }
    [group] = find(files, min_tokens=30, min_lines=1, kinds=["exact", "renamed"])
    assert [member["function"] for member in group["members"]] == [name, name]
