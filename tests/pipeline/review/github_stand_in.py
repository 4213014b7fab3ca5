"""GitHub's REST API and git over HTTP, as an Enterprise Server lays them out, for private repositories.

It refuses what GitHub's documentation says that GitHub refuses. Its pages are short, so every list is paged.
"""

import base64
import gzip
import hashlib
import hmac
import itertools
import json
import os
import re
import secrets
import subprocess
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote, urlencode

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from brakeline.testing import GitRepo
from tests.support.stand_in import Answer, StandIn

TOKEN, SECRET, APP_ID = "ghp_standin4a7c19e2b6", "a-webhook-secret", "4711"
PERSON, BOT = {"login": "maintainer", "type": "User"}, {"login": "brakeline-test[bot]", "type": "Bot"}
ACCESS = {"maintainer": "write", "reader": "read"}
_PAGE = 2
_CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")


def refusal(status, message, *errors, **headers):
    body = {"message": message} | ({"errors": errors} if errors else {})
    return Answer(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def _time(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Pull:
    hub: "GitHub"
    slug: str
    number: int
    draft: bool
    fork: bool
    state: str = "open"
    head: str = ""
    base: str = ""
    merge: str | None = None
    updated: int = 1_700_000_000
    reviews: list = field(default_factory=list)
    reactions: list = field(default_factory=list)
    labels: set = field(default_factory=set)
    refused_lines: set = field(default_factory=set)
    """Places that GitHub takes no comment on although git's diff has them, as in a very large file."""

    @property
    def url(self):
        return f"{self.hub.url}/{self.slug}/pull/{self.number}"

    @property
    def repo(self):
        return self.hub.repos[self.slug]

    @property
    def check_runs(self):
        return [run for run in self.hub.check_runs if run["slug"] == self.slug]

    def push(self, files):
        """Only `refs/pull/N/head` holds the commit, as when it comes from a fork."""
        self.repo.git("checkout", "--quiet", "--detach", self.head or "main")
        head = self.repo.commit(files, f"For #{self.number}")
        self.repo.git("checkout", "--quiet", "main")
        return self.change(head=head)

    def change(self, **changes):
        vars(self).update(changes, updated=self.updated + 10)
        self.repo.git("update-ref", f"refs/pull/{self.number}/head", self.head)
        return self

    def merged(self):
        self.repo.git("merge", "--quiet", "--no-ff", "--no-edit", self.head)
        return self.change(state="closed", merge=self.repo.git("rev-parse", "HEAD"))

    def document(self):
        name = self.slug.title()  # GitHub keeps the case, and ignores it
        return {
            "number": self.number,
            "state": self.state,
            "draft": self.draft,
            "merged_at": self.merge and _time(self.updated),
            "merge_commit_sha": self.merge,
            "updated_at": _time(self.updated),
            "head": {
                "sha": self.head,
                "ref": "topic",
                "repo": {"full_name": "other/fork" if self.fork else name},
            },
            "base": {"sha": self.base, "ref": "main", "repo": {"full_name": name}},
        }

    def event(self, action, **more):
        """A delivery's headers and body, as of now."""
        body = {"action": action, "pull_request": self.document(), **more}
        return signed("pull_request", body | {"repository": {"full_name": self.slug.title()}})

    def comment(self, text, user=PERSON):
        body = {"action": "created", "issue": {"number": self.number, "pull_request": {"url": self.url}}}
        body |= {"comment": {"body": text, "user": user}, "repository": {"full_name": self.slug}}
        return signed("issue_comment", body)

    def commentable(self, commit):
        diff = self.repo.git("-c", "core.quotePath=false", "diff", "--unified=3", f"{self.base}...{commit}")
        places, path = set(), None
        for line in diff.split("\n"):
            if line.startswith("+++ "):
                path = line[6:].removesuffix("\t")
            elif hunk := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))? @@", line):
                places |= {(path, int(hunk[1]) + at) for at in range(int(hunk[2] or 1))}
        return places - self.refused_lines


def signed(event, body, secret=SECRET):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    signature = "sha256=" + hmac.new(secret.encode(), content, hashlib.sha256).hexdigest()
    headers = {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": secrets.token_hex(16),
        "X-Hub-Signature-256": signature,
    }
    return headers, content


class GitHub(StandIn):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.repos, self.pulls, self.check_runs, self.tokens = folder, {}, {}, [], {}
        self._ids = itertools.count(1)
        self._key = rsa.generate_private_key(65537, 2048)
        self.key_file = folder / "app.pem"
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
        self.key_file.write_bytes(self._key.private_bytes(*form, serialization.NoEncryption()))

    def settings(self, app=False):
        login = {"github_app_id": APP_ID, "github_app_key": self.key_file} if app else {"github_token": TOKEN}
        return {"github_url": f"{self.url}/api/v3", "github_webhook_secret": SECRET, **login}

    def create(self, files):
        """A new repository; returns its slug."""
        slug = f"acme/shop{next(self._ids)}"
        self.repos[slug] = GitRepo(self.folder / slug)
        self.repos[slug].commit(files)
        return slug

    def open(self, slug, files, draft=False, fork=False):
        pull = Pull(self, slug, next(self._ids), draft, fork, base=self.repos[slug].git("rev-parse", "main"))
        self.pulls[slug, pull.number] = pull.push(files)
        return pull

    def handle(self, request):
        if found := re.fullmatch(r"/([^/]+/[^/]+)\.git(/.*)", request.path):
            return self._git(request, *found.groups())
        if not request.headers.get("user-agent"):
            return refusal(403, "Request forbidden by administrative rules")
        if request.headers.get("x-github-api-version", "2022-11-28") != "2022-11-28":
            return refusal(400, "Unsupported API version")
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        line = f"{request.method} {request.path.removeprefix('/api/v3')}"
        with self.lock:
            if re.fullmatch(r"GET /app|GET /repos/[^/]+/[^/]+/installation|POST /app/.*", line):
                return self._as_app(request, line, token)
            if token and token != TOKEN and token not in self.tokens:
                return refusal(401, "Bad credentials")
            if line == "GET /user":
                return (
                    Answer(200, PERSON)
                    if token == TOKEN
                    else refusal(403, "Resource not accessible by integration")
                )
            found = re.fullmatch(r"(\w+) /repos/([^/]+/[^/]+)/(.*)", line)
            if not found or not self._reaches(token, found[2]):
                return refusal(404, "Not Found")
            return self._in_repo(
                request, f"{found[1]} {found[3]}", found[2], PERSON if token == TOKEN else BOT
            )

    def _reaches(self, token, slug):
        return slug in self.repos and (token == TOKEN or slug.partition("/")[2] in self.tokens.get(token, ()))

    def _git(self, request, slug, rest):
        login = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if not self._reaches(login.partition(":")[2], slug):
            return Answer(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        body = gzip.decompress(request.body) if request.headers.get("content-encoding") else request.body
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "PATH_INFO": f"/{slug}/.git{rest}",
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Answer(int(headers.pop("Status", "200")[:3]), content, headers)

    def _as_app(self, request, line, token):
        try:
            claims = jwt.decode(
                token, self._key.public_key(), ["RS256"], {"require": ["iat", "exp"]}, issuer=APP_ID
            )
        except jwt.PyJWTError:
            return refusal(401, "A JSON web token could not be decoded")
        if claims["exp"] > time.time() + 600:
            return refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        if line == "GET /app":
            return Answer(200, {"slug": "brakeline-test"})
        if line.endswith("/installation"):
            return Answer(200, {"id": 99}) if line[11:-13] in self.repos else refusal(404, "Not Found")
        if line != "POST /app/installations/99/access_tokens":
            return refusal(404, "Not Found")
        made = f"ghs_{secrets.token_hex(12)}"
        self.tokens[made] = request.json["repositories"]
        return Answer(201, {"token": made, "expires_at": _time(time.time() + 3600)})

    def _page(self, request, items, within=None):
        page, size = int(request.query.get("page", 1)), min(_PAGE, int(request.query.get("per_page", 30)))
        some = items[(page - 1) * size : page * size]
        link = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        body = {"total_count": len(items), within: some} if within else some
        return Answer(200, body, {"Link": link} if items[page * size :] else {})

    def _in_repo(self, request, line, slug, user):
        if line == "GET pulls":
            state = request.query.get("state", "open")
            return self._page(
                request, [p.document() for p in self.pulls.values() if (p.slug, p.state) == (slug, state)]
            )
        if found := re.fullmatch(r"GET collaborators/([^/]+)/permission", line):
            return (
                Answer(200, {"permission": ACCESS[found[1]]})
                if found[1] in ACCESS
                else refusal(404, "Not Found")
            )
        if "check-runs" in line:
            return self._checks(request, line, slug, user)
        found = re.fullmatch(r"(\w+ (?:pulls|issues))/(\d+)(?:/(\w+)(?:/([^/]+))?)?", line)
        if not found or (slug, int(found[2])) not in self.pulls:
            return refusal(404, "Not Found")
        return self._on_pull(request, self.pulls[slug, int(found[2])], (found[1], found[3]), found[4], user)

    def _on_pull(self, request, pull, route, item, user):
        match route:
            case "GET pulls", None:
                return Answer(200, pull.document())
            case "GET pulls", "reviews":
                return self._page(
                    request, [r for r in pull.reviews if r["state"] != "PENDING" or r["user"] == user]
                )
            case "POST pulls", "reviews":
                return self._review(request.json, pull, user)
            case "PUT pulls", "reviews":
                [review] = [each for each in pull.reviews if str(each.get("id")) == item]
                if review["user"] != user or not 0 < len(request.json["body"]) <= 65_536:
                    return refusal(422, "Unprocessable Entity")
                review["body"] = request.json["body"]
                return Answer(200, review)
            case "DELETE pulls", "reviews":
                [review] = [each for each in pull.reviews if str(each["id"]) == item]
                if review["state"] != "PENDING":
                    return refusal(
                        422, "Unprocessable Entity", "Can not delete a non-pending pull request review"
                    )
                pull.reviews.remove(review)
                return Answer(200, review)
            case "GET issues", "reactions":
                wanted = request.query.get("content")
                return self._page(
                    request, [each for each in pull.reactions if wanted in (None, each["content"])]
                )
            case "POST issues", "reactions":
                new = {"content": request.json["content"], "user": user}
                if any(each.items() >= new.items() for each in pull.reactions):
                    return Answer(200, new)
                pull.reactions.append(new | {"id": next(self._ids)})
                return Answer(201, new)
            case "DELETE issues", "reactions":
                pull.reactions = [each for each in pull.reactions if str(each["id"]) != item]
                return Answer(204)
            case "POST issues", "labels":
                pull.labels |= set(request.json["labels"])
                return Answer(200, [])
            case "DELETE issues", "labels" if unquote(item) in pull.labels:
                pull.labels.remove(unquote(item))
                return Answer(200, [])
        return refusal(404, "Not Found")

    def _review(self, asked, pull, user):
        def refuse(why):
            return refusal(422, "Unprocessable Entity", why)

        comments, commit = asked.get("comments", []), asked.get("commit_id", pull.head)
        if any(each["state"] == "PENDING" and each["user"] == user for each in pull.reviews):
            return refuse("User can only have one pending review per pull request")
        if asked.get("event") not in (None, "APPROVE", "REQUEST_CHANGES", "COMMENT"):
            return refuse("Variable $event was provided invalid value")
        if commit not in pull.repo.git("rev-list", f"{pull.base}..{pull.head}").split():
            return refuse("The commitOID is not part of the pull request")
        if not all(0 < len(each.get("body", "")) <= 65_536 for each in [asked, *comments]):
            return refuse("Body is missing or too long (maximum is 65536 characters)")
        places = pull.commentable(commit)
        if any((each["path"], each["line"]) not in places or each["side"] != "RIGHT" for each in comments):
            return refuse("Line could not be resolved")
        number = next(self._ids)
        review = asked | {"id": number, "user": user, "commit_id": commit, "comments": comments}
        review["state"] = {None: "PENDING", "COMMENT": "COMMENTED"}.get(
            asked.get("event"), asked.get("event")
        )
        pull.reviews.append(review | {"html_url": f"{pull.url}#pullrequestreview-{number}"})
        return Answer(200, pull.reviews[-1])

    def _checks(self, request, line, slug, user):
        if found := re.fullmatch(r"GET commits/(\w+)/check-runs", line):
            runs = [run for run in self.check_runs if (run["slug"], run["head_sha"]) == (slug, found[1])]
            runs = [run for run in runs if request.query.get("check_name") in (None, run["name"])]
            return self._page(
                request, runs if request.query.get("filter") == "all" else runs[-1:], "check_runs"
            )
        if user != BOT:
            return refusal(403, "You must authenticate via a GitHub App.")
        asked = request.json
        output = asked.get("output", {"title": "-", "summary": "-"})
        if (asked["status"] == "completed") != (asked.get("conclusion") in _CONCLUSIONS):
            return refusal(422, "Invalid request: a completed run needs a conclusion")
        if not (output["title"] and 0 < len(output["summary"].encode()) <= 65_535):
            return refusal(422, "Invalid request: only 65535 bytes are allowed")
        if line == "POST check-runs":
            self.check_runs.append(asked | {"id": next(self._ids), "slug": slug})
            return Answer(201, self.check_runs[-1])
        [run] = [each for each in self.check_runs if line == f"PATCH check-runs/{each['id']}"]
        run.update(asked)
        return Answer(200, run)
