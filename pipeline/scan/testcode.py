"""Tell test code by its path, as each language's tools do. `Corpus.is_test` adds tests that are inline."""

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
    | (?:Spec|Suite)\.scala$
    | (?:^|/)specs?/.*\.(?:rb|php|{_SCRIPT})$ | (?:^|/)benches/.*\.rs$""",
    re.VERBOSE,
)
_MAIN_SOURCE_SET = re.compile(r"(?:^|/)src/main/(?:java|kotlin|scala)/.*")


def is_test_path(path: str) -> bool:
    """`path` is relative to the repository's root."""
    path = _MAIN_SOURCE_SET.sub("/", path)  # whatever its packages and classes are called
    return bool(_FOLDERS.search(path) or _FILES.search(path))
