"""Read one section of a repository's `brakeline.toml`."""

import tomllib
from pathlib import Path
from typing import TypeVar

import pathspec
import webencodings
from pydantic import BaseModel, ValidationError

from brakeline.errors import InvalidInput
from brakeline.pipeline.repos.git.store import Store

FILE_NAME = "brakeline.toml"
SECTIONS = ("review", "scan", "verify")
LIMIT = 1024 * 1024

Section = TypeVar("Section", bound=BaseModel)


def from_commit(store: Store, commit: str, name: str, model: type[Section]) -> Section | None:
    return parse(store.read(commit, FILE_NAME, limit=LIMIT), name, model, store.label)


def from_folder(folder: Path, name: str, model: type[Section], label: str) -> Section | None:
    file = folder / FILE_NAME
    if not file.is_file():
        return None
    try:
        with file.open("rb") as opened:
            content = opened.read(LIMIT + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {FILE_NAME} in {label}: {error.strerror}") from None
    if len(content) > LIMIT:
        raise InvalidInput(f"{FILE_NAME} in {label} is larger than {LIMIT:,} bytes")
    return parse(content, name, model, label)


def parse(content: bytes | None, name: str, model: type[Section], label: str) -> Section | None:
    """The section `[name]` as `model`, or None if there is no such file or section."""
    if content is None:
        return None
    where = f"{FILE_NAME} in {label}"
    try:
        document = tomllib.loads(webencodings.decode(content, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{where} is not UTF-8 (see byte {error.start}); save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInput(f"{where} is not valid TOML: {error}") from None
    if unknown := sorted(document.keys() - set(SECTIONS)):
        raise InvalidInput(f"{where} has an unknown section {unknown[0]!r}; use {', '.join(SECTIONS)}")
    if name not in document:
        return None
    section = document[name]
    if not isinstance(section, dict):
        raise InvalidInput(f"{where}: write `{name}` as a section, [{name}]")
    if unknown := sorted(section.keys() - model.model_fields.keys()):
        valid = ", ".join(sorted(model.model_fields))
        raise InvalidInput(f"{where}: [{name}] has an unknown key {unknown[0]!r}; the valid ones are {valid}")
    try:
        return model.model_validate(section)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InvalidInput(f"{where}: [{name}] {'; '.join(problems)}") from None


def checked_pattern(pattern: str) -> str:
    try:
        pathspec.GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        raise InvalidInput(f"{pattern!r} is not a pattern in the style of .gitignore") from None
    return pattern
