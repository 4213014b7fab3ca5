"""Real code for the scan's benchmarks, fetched with pip and npm into benchmarks/downloads/."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DOWNLOADS = Path(__file__).parent / "downloads"
JSCPD = "jscpd@5.4.3"
JSCPD_OPTIONS = "-k 50 -l 5 --ignore-identifiers --ignore-literals --max-gap-lines 2 --similarity"


class Corpus(NamedTuple):
    origin: str
    """`sdist`, `wheel` or `npm`."""
    package: str
    folder: str
    suffix: str


CORPORA = {
    "django": Corpus("sdist", "django==5.2.7", "", ".py"),
    "eslint": Corpus("npm", "eslint@9.17.0", "lib/", ".js"),
    "sqlalchemy": Corpus("wheel", "sqlalchemy==2.0.36", "", ".py"),
    "webpack": Corpus("npm", "webpack@5.97.1", "lib/", ".js"),
    "react-native-java": Corpus("npm", "react-native@0.72.17", "ReactAndroid/", ".java"),
    "react-native-cpp": Corpus("npm", "react-native@0.72.17", "ReactCommon/", ".cpp"),
    "scikit-learn": Corpus("wheel", "scikit-learn==1.6.0", "", ".py"),
    "mongoose": Corpus("npm", "mongoose@8.9.2", "lib/", ".js"),
    "react-native-svg": Corpus("npm", "react-native-svg@15.10.1", "android/", ".java"),
    "libsass": Corpus("npm", "node-sass@9.0.0", "src/libsass/", ".cpp"),
}
LARGE = [
    Corpus("wheel", package, "", ".py")
    for package in (
        "sympy==1.13.3",
        "pandas==2.2.3",
        "scipy==1.14.1",
        "twisted==24.11.0",
        "astropy==7.0.0",
        "scikit-learn==1.6.0",
        "matplotlib==3.10.0",
        "nova==30.0.0",
        "homeassistant==2024.3.3",
    )
]
"""Unrelated projects that, with Django, hold more than ten times its lines."""


def fetch(corpus: Corpus) -> Path:
    """A folder with the corpus's source files and nothing else."""
    target = DOWNLOADS / "corpora" / f"{corpus.package}{corpus.suffix}"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            for name, content in _files(_download(corpus, Path(scratch)), corpus.suffix):
                if name.startswith(corpus.folder) and ".." not in Path(name).parts:
                    file = Path(scratch, "files", name)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
            Path(scratch, "files").rename(target)
    return target


def copy(corpus: Corpus, destination: Path) -> Path:
    """Outside this checkout, whose .gitignore would hide the files from a tool that honours it."""
    return Path(shutil.copytree(fetch(corpus), destination))


def jscpd(folder: Path, output: Path) -> list[str]:
    """The command line that scans `folder` with the peer."""
    home = DOWNLOADS / JSCPD
    program = home / "node_modules" / ".bin" / "jscpd"
    if not program.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", str(home), JSCPD], check=True)
    return [str(program), *JSCPD_OPTIONS.split(), "--silent", "-r", "json", "-o", str(output), str(folder)]


def brakeline(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("brakeline")), *map(str, arguments)]


def _download(corpus: Corpus, folder: Path) -> Path:
    if corpus.origin == "npm":
        command = ["npm", "pack", "--silent", corpus.package]
    else:
        kind = (
            "--only-binary=:all:"
            if corpus.origin == "wheel"
            else f"--no-binary={corpus.package.split('=')[0]}"
        )
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", kind, corpus.package]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.iterdir())


def _files(archive: Path, suffix: str) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist() if name.endswith(suffix))
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and member.name.endswith(suffix) and (file := tar.extractfile(member)):
                yield member.name.partition("/")[2], file.read()
