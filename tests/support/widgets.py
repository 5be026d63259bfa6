"""Small models for the debugger's tests, and a stand-in for the browser."""

import json

import onnx

from shapestep_widgets.protocol import SECTIONS
from shapestep_widgets.server import Connection, Server
from support.onnx_files import parse

HOSTILE = '<img src=x onerror=…>"\\N'


def looping():
    """Doubles x three times in a Loop, then takes a root that is NaN for negative numbers."""
    return parse("""
        g (float[n] x) => (float[n] y, int64[1, k] found) <int64 turns = {3}, bool go = {1}> {
            [loop] doubled = Loop(turns, go, x) <
                body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {
                    [again] d = Identity(c)
                    [double] w = Add(v, v)
                }>
            [magnitude] size = Abs(doubled)
            [negate] negative = Neg(size)
            [root] y = Sqrt(negative)
            [find] found = NonZero(x)
        }""")


def hostile():
    """Every name that a model can hold is markup. The Identity goes in a pass, and the Reshape needs 6."""
    model = parse("""
        g (float[n] x) => (float[2, 3] y) <int64[2] target = {2, 3}> {
            same = Identity(x)
            y = Reshape(same, target)
        }""")
    identity, reshape = model.graph.node
    identity.name = reshape.name = HOSTILE
    identity.output[0] = reshape.input[0] = f"{HOSTILE} out"
    model.graph.input[0].name = identity.input[0] = f"{HOSTILE} in"
    return model


def save(model, path):
    onnx.save(model, path)
    return path


class Browser:
    """Talks to a server as a widget's script does, through JSON."""

    def __init__(self, server: Server):
        self.server, self.state, self.messages = server, {}, []
        self.connection = Connection(tuple(SECTIONS), self._receive)
        server.connections.append(self.connection)
        self.do("hello")

    def _receive(self, message):
        self.messages.append(json.loads(json.dumps(message, allow_nan=False)))
        self.state.update(self.messages[-1].get("state", {}))

    def ask(self, command, **args):
        number = len(self.messages) + 1
        self.server.receive(self.connection, {"id": number, "command": command, "args": args})
        self.server.worker.wait()
        return next(message for message in self.messages if message.get("id") == number)

    def do(self, command, **args):
        reply = self.ask(command, **args)
        assert "error" not in reply, reply["error"].get("details") or reply["error"]
        return reply["result"]
