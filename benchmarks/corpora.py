"""Real code for the scan's benchmarks, fetched with pip, npm and apt into benchmarks/downloads/."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from brakeline.testing.repos import GitRepo

DOWNLOADS = Path(__file__).parent / "downloads"
JSCPD = "jscpd@5.4.3"
JSCPD_OPTIONS = "-k 50 -l 5 --ignore-identifiers --ignore-literals --max-gap-lines 2 --similarity"


class Corpus(NamedTuple):
    origin: str
    """`sdist`, `wheel`, `npm`, or of Debian 12 a package (`deb`) or its upstream source (`debian`)."""
    package: str
    folder: str
    suffix: str
    """Empty for every file."""
    planted_in: str = ""
    """The suffix of the files that hold planted copies, if it is another."""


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
    "mongodb": Corpus("npm", "mongodb@6.12.0", "src/", ".ts"),
    "blueprint": Corpus("npm", "@blueprintjs/core@5.16.2", "src/", ".tsx"),
    "restic": Corpus("debian", "restic", "", ".go"),
    "rustls": Corpus("deb", "librust-rustls-dev", "", ".rs"),
    "brotli": Corpus("sdist", "brotli==1.1.0", "c/", ".c"),
    "react-native-windows": Corpus("npm", "react-native-windows@0.57.2", "", ".cs"),
    "rubocop": Corpus("deb", "rubocop", "", ".rb"),
    "composer": Corpus("debian", "composer", "src/", ".php"),
    "react-native-kotlin": Corpus("npm", "react-native@0.81.0", "ReactAndroid/", ".kt"),
    "expo-updates": Corpus("npm", "expo-updates@0.26.10", "ios/", ".swift"),
    "scala": Corpus("debian", "scala", "src/compiler/", ".scala"),
    "dracut": Corpus("deb", "dracut-core", "", ".sh"),
    "vue": Corpus("npm", "mongodb@6.12.0", "src/", ".ts", ".vue"),
    "svelte": Corpus("npm", "mongoose@8.9.2", "lib/", ".js", ".svelte"),
    "astro": Corpus("npm", "mongodb@6.12.0", "src/", ".ts", ".astro"),
    "notebook": Corpus("wheel", "scikit-learn==1.6.0", "", ".py", ".ipynb"),
}
PROJECTS = {
    "scrapy": Corpus("sdist", "scrapy==2.12.0", "", ""),
    "ethers": Corpus("npm", "ethers@6.13.5", "src.ts/", ""),
    "maplibre": Corpus("npm", "maplibre-gl@4.7.1", "src/", ""),
    "go-git": Corpus("deb", "golang-github-go-git-go-git-dev", "usr/share/gocode/src/github.com/go-git/", ""),
    "tokio": Corpus("deb", "librust-tokio-dev", "usr/share/cargo/registry/", ""),
    "commons-compress": Corpus("debian", "libcommons-compress-java", "", ""),
}
"""Whole, with their tests. The package of ethers has none. The ranking was not tuned on any of them."""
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
    target = DOWNLOADS / "corpora" / f"{corpus.package.replace('/', '-')}{corpus.suffix}"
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


def repository(corpus: Corpus, destination: Path, *, tenfold: bool = False) -> GitRepo:
    """A copy in one commit. `tenfold` adds files of the `LARGE` projects, up to ten times its lines."""
    repo = GitRepo(copy(corpus, destination))
    room = 9 * sum(file.read_bytes().count(b"\n") for file in destination.rglob("*.py"))
    for other in LARGE if tenfold else ():
        for file in sorted(copy(other, destination / other.package).rglob("*.py")):
            if room > 0:
                room -= file.read_bytes().count(b"\n")
            else:
                file.unlink()
    repo.git("config", "gc.auto", "0")
    repo.commit()
    return repo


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
    if corpus.origin == "debian":
        _apt("source", "--download-only", "--only-source", corpus.package, cwd=folder)
        return next(file for file in folder.glob("*.orig.tar.*") if file.suffix != ".asc")
    if corpus.origin == "deb":
        _apt("download", corpus.package, cwd=folder)
        with (folder / "files.tar").open("wb") as archive:
            subprocess.run(["dpkg-deb", "--fsys-tarfile", *folder.glob("*.deb")], stdout=archive, check=True)
        return folder / "files.tar"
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


def _apt(*arguments: str, cwd: Path) -> None:
    """With the machine's Debian sources, and lists of its own, so that the machine's do not change."""
    home = DOWNLOADS / "apt"
    places = {"Etc::SourceParts": home, "Etc::SourceList": "/dev/null", "State::Lists": home / "lists"}
    apt = ["apt-get", "-qq", "-oDir::Cache=" + str(home), *(f"-oDir::{k}={v}" for k, v in places.items())]
    if not any(home.glob("lists/*Sources*")):
        (home / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        sources = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        (home / "debian.sources").write_text(sources.replace("Types: deb\n", "Types: deb deb-src\n"))
        subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, *arguments], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def _files(archive: Path, suffix: str) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist() if name.endswith(suffix))
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and member.name.endswith(suffix) and (file := tar.extractfile(member)):
                yield member.name.partition("/")[2], file.read()
