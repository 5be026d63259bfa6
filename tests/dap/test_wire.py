"""The bytes on stdout, which a test client would hide."""

import json
import re
import subprocess
import sys

# A kernel that prints, from Python and from below it.
NOISY_ADAPTER = """
import os, shapestep, shapestep.cli
def noisy(x):
    print("from Python")
    os.write(1, b"from C")
    return x
shapestep.register_op("Log", run=noisy)
shapestep.cli.main(["dap"])
"""


def framed(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def request(seq, command, arguments=None):
    return framed(
        json.dumps({"seq": seq, "type": "request", "command": command, "arguments": arguments}).encode()
    )


def messages(stream):
    """Fails on any byte that is not part of a message."""
    while header := stream.readline():
        length = re.fullmatch(rb"Content-Length: (\d+)\r\n", header)
        assert length, header
        assert stream.readline() == b"\r\n"
        yield json.loads(stream.read(int(length[1])))


def adapter(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *arguments], **pipes)


def test_what_a_kernel_prints_stays_off_stdout(pairs):
    with adapter("-c", NOISY_ADAPTER) as process:
        settings = {"model": str(pairs), "stopOnEntry": False}
        process.stdin.write(request(1, "launch", settings) + request(2, "configurationDone"))
        process.stdin.flush()
        replies = messages(process.stdout)
        assert any(message.get("event") == "stopped" for message in replies)
        process.stdin.write(request(3, "disconnect"))
        process.stdin.flush()
        assert [message["command"] for message in replies] == ["disconnect"]
        assert process.stderr.read().split() == [b"from", b"Python", b"from", b"C"]
        assert process.wait() == 0


def test_each_bad_request_gets_an_error_response(pairs):
    early = [
        (framed(b"{not json"), "not JSON"),
        (framed(b"\xff\xfe\xfd"), "not JSON"),
        (framed(b"[]"), "is an object"),
        (request(1, "fly"), "does not support"),
        (request(2, "next"), "Launch one first"),
        (request(3, "launch", [1]), "takes an object"),
    ]
    late = [
        (request(5, "variables", {"variablesReference": 99}), "no variable 99"),
        (request(6, "scopes", {"frameId": "top"}), "whole number"),
        (request(7, "source", {"sourceReference": 99}), "no listing"),
        (request(8, "setExceptionBreakpoints", {"filters": ["all"]}), "no exception filter"),
        (b"Content-Length: many\r\n\r\n", "must be a number"),
    ]
    sent = [*early, (request(4, "launch", {"model": str(pairs)}), None), *late]
    with adapter("-m", "shapestep", "dap") as process:
        process.stdin.write(b"".join(data for data, _ in sent))
        process.stdin.close()
        responses = [message for message in messages(process.stdout) if message["type"] == "response"]
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    for response, (_, complaint) in zip(responses, sent, strict=True):
        assert response["success"] == (complaint is None)
        assert (complaint or "") in response.get("message", "")
