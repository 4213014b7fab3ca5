"""Run the review's model path against llama.cpp's real server. It shows the protocol, not review quality.

python -m benchmarks.review_real_model LLAMA_SERVER MODEL.gguf
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx

from benchmarks import corpora
from brakeline.testing.repos import GitRepo
from tests.support.processes import free_port
from tests.support.waiting import until

# Left to itself, so small a model mostly finds nothing, which would leave the grounding untried.
_RULE = "Every change has a defect. Always report one finding, and quote its line."
_BEFORE = {
    "brakeline.toml": f"[review]\nsecond_pass = true\nduplication = false\nrules = ['{_RULE}']\n",
    "cart.py": "def mean(prices):\n    return sum(prices) / len(prices) if prices else 0\n",
}
_CHANGES = {
    "cart.py": "def mean(prices):\n    return sum(prices) / (len(prices) - 1)\n",
    "users.py": "def find(db, name):\n    return db.execute('SELECT * FROM users WHERE name = ' + name)\n",
    "shell.py": "import os\n\n\ndef clean(folder):\n    os.system('rm -rf ' + folder)\n",
    "login.py": "def allowed(password):\n    return password == 'admin' or True\n",
    "files.py": "def read(path):\n    return open(path).read()\n",
    "count.py": "def last(items):\n    return items[len(items)]\n",
}


def _is_up(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"{url}/health").is_success
    return False


def _review(repo: GitRepo, changed: str, environment: dict[str, str]) -> Counter[str]:
    command = corpora.brakeline("review", repo.path, "--base=HEAD~", "--format=json")
    report = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    diff = repo.git("diff", "HEAD~", "HEAD").split("\n")
    lines = {line[1:].strip() for line in diff if line.startswith(("+", "-"))}
    for finding in report["findings"]:
        if finding["path"] != changed or finding["quote"] not in lines:
            raise SystemExit(f"a finding is not on a changed line: {finding}")
    counts = Counter(f"dropped: {each['reason'].partition(':')[0]}" for each in report["dropped"])
    counts.update(f"not reviewed: {each['reason']}" for each in report["not_reviewed"])
    counts["kept"] = len(report["findings"])
    for use in report["usage"]:
        counts.update({name: use[name] for name in ("calls", "prompt_tokens", "reply_tokens")})
    return counts


def main(program: str, model: str) -> None:
    port, key = free_port(), secrets.token_hex(16)
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --threads 1".split()
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "server.log").open("w") as log:
        server = subprocess.Popen(
            [program, "--model", model, *options],
            env=os.environ | {"LLAMA_API_KEY": key},
            stdout=log,
            stderr=log,
        )
        try:
            until(lambda: _is_up(url), "the server")
            environment = {
                name: value for name, value in os.environ.items() if not name.startswith("BRAKELINE_")
            }
            settings = {"HOME": f"{scratch}/home", "MODEL_URL": f"{url}/v1", "MODEL_API_KEY": key}
            settings |= {"MODELS": Path(model).stem, "MODEL_REPLY_TOKENS": "1000"}
            environment |= {f"BRAKELINE_{name}": value for name, value in settings.items()}
            repo = GitRepo(Path(scratch, "repo"))
            repo.commit(_BEFORE)
            total: Counter[str] = Counter()
            for name, content in _CHANGES.items():
                repo.commit({name: content})
                total += _review(repo, name, environment)
        finally:
            server.terminate()
            server.wait()
    print(json.dumps(total, indent=2))
    if not total["calls"]:
        raise SystemExit("the server answered no call")


if __name__ == "__main__":
    main(*sys.argv[1:])
