"""Small repositories full of copies, and random edits to them, for the tests of the two indexes."""

from hypothesis import strategies as st

from tests.pipeline.scan.samples import EDITED, FETCH, TOTALS, renamed

PATHS = ["a.py", "b.py", "lib/c.py", "m.py", "tests/test_d.py", "z.py"]
_LOOSE = "".join(line[4:] for line in TOTALS.splitlines(True)[1:-1])
PIECES = [
    TOTALS,
    FETCH,
    _LOOSE,
    TOTALS + FETCH,
    renamed(TOTALS, order="item", totals="sums"),
    TOTALS.replace(".amount", ".value").replace(".paid", ".done"),
    EDITED,
    FETCH.replace("404", "410").replace("            continue\n", ""),
    FETCH.replace("session.get", "pool.fetch").replace('print("failed", error)', "pause(attempts * 2)"),
    # Each of these two is compared with the function that it starts as, and found unlike it.
    FETCH.partition("        if response")[0] + "        yield [*response, {attempts: url}], not url\n" * 3,
    TOTALS.partition("    ranked =")[0] + "    del result[rate:], orders[-1][0], orders[::2]\n" * 3,
    f"def report(orders, rate):\n    open_books()\n{TOTALS.partition(':')[2]}",
    "def size(self):\n    return max(self.width, self.height) * self.scale + self.margin\n",
    "def size(self):\n    return min(self.left, self.top) * self.zoom + self.gap\n",
    "LIMIT = 1\n",
    "\n# CPD-OFF\n",
]

paths, pieces = st.sampled_from(PATHS), st.sampled_from(PIECES)
trees = st.dictionaries(paths, st.lists(pieces, min_size=2, max_size=5).map("".join), min_size=3)


@st.composite
def edited(draw, files):
    """The files after one of them is added to, changed in a line, replaced, copied, moved or removed."""
    path, other = draw(paths), draw(paths)
    text = files.get(path, "")
    lines = text.splitlines(True)
    at = draw(st.integers(0, max(0, len(lines) - 1)))
    change = draw(
        st.sampled_from(
            [
                {path: text + draw(pieces)},
                {path: draw(pieces) + text},
                {path: "".join(lines[:at] + lines[at + 1 :])},
                {path: "".join(lines[: at + 1] + lines[at:])},
                {path: text.replace(" > ", " < ", 1).replace("timeout", "wait", 1)},
                {path: draw(pieces)},
                {other: text},
                {path: files.get(other), other: text},
                {path: None},
            ]
        )
    )
    return {name: content for name, content in (files | change).items() if content is not None}


def write(folder, files):
    for path in PATHS:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).unlink(missing_ok=True)
        if path in files:
            (folder / path).write_text(files[path])
