"""/openapi.json describes what the server really does."""

import re
from pathlib import Path

import jsonschema
import pytest
from chat_models import CHAT_TOOLS, MESSAGES_TOOLS, PARIS, RESPONSES_TOOLS, forms
from clients import exchange, http

ASK = [{"role": "user", "content": "Hi"}]
BODIES = {
    "/v1/chat/completions": {"messages": ASK, "tools": CHAT_TOOLS, "logprobs": True},
    "/v1/completions": {"prompt": "Hi", "echo": True, "logprobs": 1},
    "/v1/responses": {"input": ASK, "tools": RESPONSES_TOOLS},
    "/v1/messages": {"messages": ASK, "tools": MESSAGES_TOOLS},
    "/v1/messages/count_tokens": {"messages": ASK},
    "/tokenize": {"messages": ASK},
    "/detokenize": {"tokens": [1]},
    "/tokenizer_info": None,
    "/v1/models": None,
}


def validate(document, holder, value):
    if "$ref" in holder:
        holder = document["components"]["responses"][holder["$ref"].rsplit("/", 1)[1]]
    schema = holder["content"]["application/json"]["schema"]
    jsonschema.validate(value, schema | {"components": document["components"]})


def test_the_document_lists_exactly_the_routes(server):
    source = (Path(__file__).parents[2] / "server/api/api.c").read_text()
    routes = set(re.findall(r'\{"(GET|POST)", "(/\S+)",', source))
    paths = server.get("/openapi.json")["paths"]
    assert {(method.upper(), path) for path in paths for method in paths[path]} == routes


@forms("tagged")
@pytest.mark.parametrize("path", BODIES)
def test_requests_replies_and_errors_fit_their_schemas(actor, path):
    document = actor.server.get("/openapi.json")
    [(method, operation)] = document["paths"][path].items()
    actor.will_write("Hm", "Wait.", (PARIS,))
    reply = exchange(actor.server, http(method.upper(), path, BODIES[path]))
    validate(document, operation["responses"]["200"], reply.json())
    if method == "post":
        validate(document, operation["requestBody"], BODIES[path])
        with pytest.raises(jsonschema.ValidationError):
            validate(document, operation["requestBody"], {})
        error = exchange(actor.server, http("POST", path, {})).json()
        validate(document, operation["responses"]["default"], error)
