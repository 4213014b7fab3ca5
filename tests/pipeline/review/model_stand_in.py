"""A chat-completions endpoint that refuses what OpenAI's documentation says that it refuses."""

import json
import re

import jsonschema

from tests.support.stand_in import Answer, StandIn

KEY = "sk-test-0f3a9c1d7b"
_PARAMETERS = {"model", "messages", "max_tokens", "max_completion_tokens", "response_format", "temperature"}


def error(status, message, code=None, headers=None):
    return Answer(
        status, {"error": {"message": message, "type": "invalid_request_error", "code": code}}, headers
    )


def completion(content, finish_reason="stop"):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content},
        "finish_reason": finish_reason,
    }
    usage = {"completion_tokens": 50}
    return Answer(200, {"object": "chat.completion", "choices": [choice], "usage": usage})


def tokens_of(asked):
    return max(700, sum(len(each["content"].encode()) for each in asked["messages"]) // 64 * 16 + 8)


def claim(quote, path="a.py", line=1, title="It is wrong", body="Because.", severity="high"):
    return {"path": path, "line": line, "quote": quote, "title": title, "body": body, "severity": severity}


def findings(*claims):
    return completion(json.dumps({"findings": claims}))


def flag_bugs(asked):
    """Reports each added line that says BUG."""
    claims, path = [], None
    for line in asked["messages"][1]["content"].split("\n"):
        if heading := re.match(r'FILE (".*") ', line):
            path = json.loads(heading[1])
        elif added := re.match(r" *(\d+) \+ (.*BUG.*)", line):
            claims.append(claim(added[2], path, int(added[1]), title=f"Trouble in {added[2]}"))
    return findings(*claims)


class Model(StandIn):
    """`answers` has a function from the request's JSON to the answer, for each model that exists."""

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        super().reset()
        self.answers = {"first": flag_bugs, "second": flag_bugs}
        self.context = 10**6
        """Past this many tokens it cuts the prompt and says nothing, as Ollama does."""

    @property
    def settings(self):
        return {"model_url": f"{self.url}/v1", "model_api_key": KEY, "models": "first,second"}

    @property
    def asked(self):
        return [request.json for request in self.requests]

    def handle(self, request):
        if str(request) != "POST /v1/chat/completions":
            return error(404, "Unknown request URL")
        if (given := request.headers.get("authorization")) != f"Bearer {KEY}":
            return error(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        asked = request.json
        if request.headers.get("content-type") != "application/json" or asked.keys() - _PARAMETERS:
            return error(400, "Unrecognized request argument supplied")
        if asked["model"] not in self.answers:
            return error(404, "The model does not exist", "model_not_found")
        if any(each["role"] not in ("system", "user") or not each["content"] for each in asked["messages"]):
            return error(400, "Invalid messages")
        shape = asked.get("response_format", {"type": "text"})
        if shape["type"] == "json_schema":
            jsonschema.Draft202012Validator.check_schema(shape["json_schema"]["schema"])
            if not re.fullmatch(r"[\w-]{1,64}", shape["json_schema"]["name"]):
                return error(400, "Invalid name")
            _check_strict(shape["json_schema"]["schema"])
        elif shape["type"] == "json_object" and "json" not in json.dumps(asked["messages"]).lower():
            return error(400, "'messages' must contain the word 'json'")
        answer = self.answers[asked["model"]](asked)
        if usage := answer.body.get("usage"):
            usage = usage | {"prompt_tokens": min(tokens_of(asked), self.context)}
            return Answer(answer.status, answer.body | {"usage": usage})
        return answer


def _check_strict(schema):
    if schema["type"] == "array":
        _check_strict(schema["items"])
    elif schema["type"] == "object":
        if schema.get("additionalProperties") is not False or set(schema["required"]) != set(
            schema["properties"]
        ):
            raise error(400, "Invalid schema: every property must be required, and no others allowed")
        for each in schema["properties"].values():
            _check_strict(each)
