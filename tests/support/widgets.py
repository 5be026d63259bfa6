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


def layered(gain=1.0):
    """Scopes to fold, rewrites to skip, a loop to enter, and a Reshape that needs an even length."""
    layers = " ".join(
        f"""["/layer.{i}/same"] same{i} = Identity(h{i})  ["/layer.{i}/measure"] shape{i} = Shape(same{i})
        ["/layer.{i}/mix/reshape"] kept{i} = Reshape(same{i}, shape{i})
        ["/layer.{i}/mix/scale"] scaled{i} = Mul(kept{i}, gain)
        ["/layer.{i}/mix/tanh"] bent{i} = Tanh(scaled{i})  ["/layer.{i}/add"] h{i + 1} = Add(bent{i}, h{i})"""
        for i in range(5)
    )
    return parse(f"""
        g (float[n] h0) => (float[k, 2] y)
        <float gain = {{{gain}}}, int64[2] pairs = {{-1, 2}}, int64 trips = {{2}}, bool go = {{1}}> {{
            {layers}
            [loop] doubled = Loop(trips, go, h5) <
              body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {{
                [again] d = Identity(c)
                [double] w = Add(v, v)
            }}>
            [pair] paired = Reshape(doubled, pairs)
            [last] y = Neg(paired)
        }}""")


def branching(gain=1.0):
    """A flag that chooses a branch, as in a merged decoder, with rewrites inside the branches."""
    return parse(f"""
        g (float[n] x, bool[1] use_cache_branch) => (float[m] y) <float gain = {{{gain}}}> {{
            [scale] scaled = Mul(x, gain)
            [choose] y = If(use_cache_branch) <
                then_branch = a () => (float[m] twice) {{
                    [copy] same = Identity(scaled)  [join] twice = Concat<axis=0>(same, x) }},
                else_branch = b () => (float[m] once) {{ [keep] once = Abs(scaled) }}>
        }}""")


def save(model, path):
    onnx.save(model, path)
    return path


def debug(lab, source, setup=""):
    """The debugger in a cell, where it is `d` and its session `s`."""
    return lab.run(f"d = shapestep.debug({str(source)!r}); s = d.session\n{setup}\nd")


def menu(widget, item):
    for name in ("Model", item):
        widget.get_by_role("button", name=name, exact=True).click()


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
