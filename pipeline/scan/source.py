"""Turn a file's bytes into text, and recognise text that nobody wrote by hand."""

import re
import unicodedata

import webencodings

_HEAD_LINES = 40
_GENERATED = re.compile(
    r"^\W*(?:@generated\b|<auto-?generated"
    r"|(?:this (?:file|code|module|class) (?:is|was|has been) |code |file )?"
    r"(?:auto(?:matically|-)? ?generated|generated (?:automatically|by|from|with|code))\b"
    r"|.*\bgenerated\b.*\bdo not (?:edit|modify)|do not (?:edit|modify)\b.*\bgenerated\b)",
    re.IGNORECASE,
)
# On a whole type. Indented, Java's is on one member; C#'s types are indented in their namespace.
_GENERATED_TYPE = re.compile(
    r"^@(?:[\w.]+\.)?Generated\("
    r"|^[ \t]*\[[\w.:]*GeneratedCode(?:Attribute)?\(.*\n(?:[ \t]*\[.*\n){0,9}.*\bclass ",
    re.MULTILINE,
)
_COMMENT = ("#", "//", "/*", "*", '"""', "'''", "<!--")
_LONG_LINE = 1000


def decode(content: bytes) -> str:
    """The same text however the file was saved: with `\\n` line ends, and accents in one form."""
    text: str = webencodings.decode(content, "utf-8")[0]
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def why_not_source(text: str) -> str | None:
    if "\0" in text:
        return "binary"
    head = text[:4096]
    for line in head.split("\n")[:_HEAD_LINES] if "generated" in head.lower() else ():
        if line.lstrip().startswith(_COMMENT) and _GENERATED.match(line[:300]):
            return "generated"
    if "Generated" in text and _GENERATED_TYPE.search(text):
        return "generated"
    # One long string or table does not make a file minified: most of it must be long lines of statements.
    if len(text) > _LONG_LINE and len(text) > 150 * text.count("\n"):
        packed = sum(len(line) for line in text.split("\n") if len(line) > _LONG_LINE and line.count(";") > 9)
        if packed > len(text) / 2:
            return "minified"
    return None
