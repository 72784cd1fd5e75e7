"""HTTP as clients speak it, well and badly."""

import json

import pytest
from clients import Connection, completion_request, exchange, http, join_chunks
from sluice_server import serve

SHORT = {"prompt": "Hello", "max_tokens": 4, "temperature": 0}
HEALTH = http("GET", "/health")
CHUNKED_HEAD = http("POST", "/v1/completions", None, "Transfer-Encoding: chunked")


@pytest.fixture(scope="module")
def short_choices(server):
    return server.post("/v1/completions", SHORT)["choices"]


def test_a_connection_is_kept_after_a_stream_and_after_a_refusal(server, short_choices):
    with Connection(server, completion_request(SHORT | {"stream": True})) as connection:
        response = connection.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        assert join_chunks(response.events()) == short_choices
        connection.send(completion_request({"prompt": 5}))
        assert connection.read().status == 400
        connection.send(completion_request(SHORT, "Connection: close"))
        assert connection.read().json()["choices"] == short_choices
        assert connection.reaches_its_end()


def test_pipelined_requests_are_answered_in_order(server):
    def request(index):
        name = f"X-Request-Id: piped-{index}"
        if index % 3 == 2:
            return http("GET", "/health", None, name)
        body = SHORT | {"max_tokens": 30 - index, "stream": index % 3 == 0, "user": "x" * 4000}
        return completion_request(body, name) + b"\r\n"

    with Connection(server, b"".join(map(request, range(30)))) as connection:
        for index in range(30):
            response = connection.read()
            assert (response.status, response.headers["x-request-id"]) == (200, f"piped-{index}")


def test_a_request_may_arrive_a_byte_at_a_time(server, short_choices):
    with Connection(server) as connection:
        for byte in completion_request(SHORT, "Empty:", "X-Request-Id: slow"):
            connection.send(bytes([byte]))
        response = connection.read()
    assert (response.headers["x-request-id"], response.json()["choices"]) == ("slow", short_choices)


def test_a_body_may_be_chunked(server, short_choices):
    body = json.dumps(SHORT).encode()
    chunks = b"".join(b"%x;note=1\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:]))
    response = exchange(server, CHUNKED_HEAD + chunks + b"0\r\nOrigin: trailer\r\n\r\n")
    assert response.json()["choices"] == short_choices


def test_a_client_that_expects_100_continue_gets_it(server, short_choices):
    head, end, body = completion_request(SHORT, "Expect: 100-continue").partition(b"\r\n\r\n")
    with Connection(server, head + end) as connection:
        assert connection.read_head().status == 100
        connection.send(body)
        assert connection.read().json()["choices"] == short_choices


def test_an_offer_to_upgrade_is_passed_over(server):
    upgrade = ("Connection: Upgrade", "Upgrade: h2c")
    requests = http("GET", "/health", None, *upgrade) + completion_request(SHORT, *upgrade) + HEALTH
    with Connection(server, requests) as connection:
        assert [connection.read().status for _ in range(3)] == [200] * 3


def test_http_1_0_gets_a_stream_that_ends_by_closing(server, short_choices):
    keep = "Connection: keep-alive"
    with Connection(server, http("GET", "/health", None, keep, version="1.0")) as connection:
        assert connection.read().headers["connection"] == "keep-alive"
        body = SHORT | {"stream": True}
        connection.send(http("POST", "/v1/completions", body, keep, version="1.0"))
        response = connection.read()
    assert "transfer-encoding" not in response.headers
    assert join_chunks(response.events()) == short_choices


def test_head_gets_the_headers_of_get_and_no_body(server):
    with Connection(server, http("HEAD", "/v1/models") + http("GET", "/v1/models")) as connection:
        assert int(connection.read_head().headers["content-length"]) == len(connection.read().body)


def test_routing_is_by_path_and_method(server):
    assert exchange(server, http("GET", "/health?verbose=1")).status == 200
    assert exchange(server, http("GET", "http://sluice/health")).status == 200
    missing = exchange(server, http("GET", "/v1/nothing"))
    assert (missing.status, missing.json()["error"]["type"]) == (404, "invalid_request_error")
    wrong = exchange(server, http("GET", "/v1/completions"))
    assert (wrong.status, wrong.headers["allow"]) == (405, "POST, OPTIONS")


BROKEN_REQUESTS = {
    "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "two framings": (completion_request(SHORT, "Transfer-Encoding: chunked"), 400),
    "bad chunk size": (CHUNKED_HEAD + b"zz\r\n", 400),
    "bad chunk end": (CHUNKED_HEAD + b"2\r\n{}xx0\r\n\r\n", 400),
    "long head": (http("GET", "/health", None, "Padding: " + "x" * 16384), 431),
    "long body": (http("POST", "/tokenize", None, f"Content-Length: {2**25 + 1}"), 413),
}


@pytest.mark.parametrize("name", BROKEN_REQUESTS)
def test_a_broken_request_gets_an_error_and_the_connection_ends(server, name):
    request, status = BROKEN_REQUESTS[name]
    with Connection(server, request + HEALTH) as connection:
        response = connection.read()
        assert (response.status, response.headers["connection"]) == (status, "close")
        assert response.json()["error"]["message"]
        assert connection.reaches_its_end()


def test_a_head_may_be_exactly_as_long_as_the_limit(server):
    spare = 16384 - len(http("GET", "/health", None, "Padding: "))
    assert exchange(server, http("GET", "/health", None, "Padding: " + "x" * spare)).status == 200


def test_web_pages_are_refused_unless_their_origin_is_allowed(binary, tiny_llama, server):
    friend, stranger = "Origin: https://friend.example", "Origin: https://friend.example.org"
    assert exchange(server, completion_request(SHORT, friend)).status == 403
    with serve(binary, tiny_llama, "--allowed-origins", "https://friend.example") as allowing:
        assert exchange(allowing, completion_request(SHORT, stranger)).status == 403
        preflight = http("OPTIONS", "/v1/completions", None, friend)
        for request in (preflight, completion_request(SHORT | {"stream": True}, friend)):
            response = exchange(allowing, request)
            assert response.status == 200
            assert response.headers["access-control-allow-origin"] == "https://friend.example"
    with serve(binary, tiny_llama, '--allowed-origins=["*"]') as allowing:
        assert exchange(allowing, completion_request(SHORT, stranger)).status == 200


def test_a_page_whose_name_was_rebound_to_the_server_is_foreign_too(server):
    assert exchange(server, completion_request(SHORT, "Origin: http://sluice")).status == 403


def test_a_request_has_one_log_line_with_its_id_and_not_its_text(server):
    body = {"prompt": "confidential", "max_tokens": 2, "ignore_eos": True}
    server.post("/tokenize?key=confidential", body)
    exchange(server, completion_request(body | {"logit_bias": {"confidential": 1}}))
    made_up = exchange(server, completion_request(body, 'X-Request-Id: a" 200 b'))
    request_id = made_up.headers["x-request-id"]
    assert request_id.isalnum()
    assert made_up.json()["id"] == f"cmpl-{request_id}"
    server.wait_for_log(rf"POST /v1/completions 200 id={request_id} .*completion_tokens=2 ")
    assert server.log().count(request_id) == 1
    assert "confidential" not in server.log()
