"""Tell test code by its path, as each language's tools do. `Corpus.is_test` adds tests that are inline."""

import functools
import re
from typing import Literal

Treatment = Literal["apart", "count", "skip"]
"""Test code is reported after the rest, with the rest, or not at all."""

_SCRIPT = r"(?:[cm]?[jt]s|[jt]sx)"
_FOLDERS = re.compile(
    r"""(?:^|/)(?:
        (?i: (?:(?:unit|integration|functional|e2e)[_-]?|[\w.-]+[._-])? tests? | e2e | cypress
           | __(?:tests?|mocks|fixtures)__ | test[_-]?(?:data|suite|fixtures|utils?|helpers?|support) )
        | \w*[a-zA-Z]Tests                                  # Xcode, Swift packages, .NET
        | src/(?:it|[a-z]\w*Test)                           # Maven, sbt, Gradle's source sets
    )/ | ^(?:testing|t)/""",
    re.VERBOSE,
)
_FILES = re.compile(
    rf"""(?:^|/)(?: tests?\.(?:py|rs|{_SCRIPT}) | conftest\.py
               | test_[^/]*\.(?:py|ipynb|rb|rs|c|cc|cpp|cu|sh) )$
    | [_-](?:unit)?tests?\.(?:py|rb|rs|go|c|cc|cpp|cxx|cu|sh|{_SCRIPT})$
    | [._](?:test|spec|test-d|cy|e2e|e2e-spec)\.{_SCRIPT}$ | _spec\.(?:rb|sh)$ | \.bats$
    | (?:Tests?|TestCase)\.(?:java|kt|scala|groovy|cs|php|swift|cpp|m|mm)$ | [a-z]IT\.(?:java|kt)$
    | (?:Spec|Suite)\.scala$""",
    re.VERBOSE,
)
_OF_ONE_LANGUAGE = re.compile(rf"/(?:specs?/.*\.(?:rb|php|{_SCRIPT})|benches/.*\.rs)$")
_MAIN_SOURCE_SET = re.compile(r"(?:^|/)src/main/(?:java|kotlin|scala)/.*")


def is_test_path(path: str) -> bool:
    """`path` is relative to the repository's root."""
    path = _MAIN_SOURCE_SET.sub("/", path)  # whatever its packages and classes are called
    folder, _, name = path.rpartition("/")
    return _holds_tests(folder) or bool(_FILES.search(name) or _OF_ONE_LANGUAGE.search(f"/{path}"))


@functools.lru_cache(1024)
def _holds_tests(folder: str) -> bool:
    return bool(_FOLDERS.search(f"{folder}/"))
