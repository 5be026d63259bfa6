"""An editor's side of the Debug Adapter Protocol, by way of VS Code's test client."""

import json


class Refused(Exception):
    """The adapter sent an error response."""


class Editor:
    def __init__(self, relay):
        self.relay = relay
        self.output = ""
        """What the console showed during the last exchange."""

    def exchange(self, requests, until=None):
        """Send requests in turn. Returns the body of the event `until`, or else of the last response."""
        print(
            json.dumps({"requests": requests, "until": until}, default=str), file=self.relay.stdin, flush=True
        )
        reply = json.loads(self.relay.stdout.readline())
        if "refusal" in reply:
            raise Refused(reply["refusal"])
        self.output = reply["output"]
        return reply["body"]

    def ask(self, command, until=None, **arguments):
        return self.exchange([[command, arguments]], until)

    def launch(self, model, filters=("error",), **settings):
        self.ask("launch", "initialized", model=model, **settings)
        self.ask("setExceptionBreakpoints", filters=filters)
        return self.ask("configurationDone", "stopped")

    def move(self, *commands):
        return [self.ask(command, "stopped", threadId=1) for command in commands][-1]

    @property
    def frames(self):
        return self.ask("stackTrace", threadId=1)["stackFrames"]

    @property
    def stack(self):
        return [frame["name"] for frame in self.frames]

    @property
    def lines(self):
        return self.ask("source", source=self.frames[0]["source"])["content"].splitlines()

    @property
    def line(self):
        return self.lines[self.frames[0]["line"] - 1].strip()

    def break_at(self, text):
        line = next(number for number, line in enumerate(self.lines, 1) if text in line)
        return self.ask("setBreakpoints", source=self.frames[0]["source"], breakpoints=[{"line": line}])

    def variable(self, *path):
        """The variable that is reached from the scopes by these names."""
        items = self.ask("scopes", frameId=self.frames[0]["id"])["scopes"]
        for name in path[:-1]:
            items = self.children(next(item for item in items if item["name"] == name))
        return next(item for item in items if item["name"] == path[-1])

    def children(self, variable, **page):
        return self.ask("variables", variablesReference=variable["variablesReference"], **page)["variables"]

    def evaluate(self, expression, context="repl"):
        return self.ask("evaluate", expression=expression, context=context)["result"]
