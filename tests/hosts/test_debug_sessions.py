"""What only a real VS Code shows of the debug adapter: restarts, and breakpoints that outlast a session."""

import json
import sys

import onnx

from support.code_server import running_code_server
from support.faults import named
from support.lab import expect

MODEL = "g (float[n] x) => (float[n] y) { a = Identity(x)\n b = Neg(a)\n c = Exp(b)\n y = Abs(c) }"


def test_breakpoints_and_restarts(has_browser, tmp_path):
    (tmp_path / "workspace" / ".vscode").mkdir(parents=True)
    onnx.save(named(MODEL), model := tmp_path / "workspace" / "m.onnx")
    launch = {
        "type": "shapestep",
        "request": "launch",
        "name": "m",
        "model": str(model),
        "python": sys.executable,
    }
    (model.parent / ".vscode" / "launch.json").write_text(json.dumps({"configurations": [launch]}))
    with running_code_server(tmp_path, settings={"shapestep.showGraph": False}) as editor:
        page = editor.page
        stack, dots = (
            page.locator(".debug-call-stack"),
            page.locator(".glyph-margin-widgets .codicon-debug-breakpoint"),
        )
        reason = page.locator(".call-stack-state-message")

        def press(name):
            page.locator(".debug-toolbar").get_by_role("button", name=name).click()

        def start():
            page.locator(".start-debug-action-item .codicon-debug-start").click()
            expect(stack).to_contain_text("step 0 of")

        def break_at(text):
            page.locator(".view-line", has_text=text).first.click()
            page.keyboard.press("F9")

        def continues_to(label):
            press("Continue")
            expect(stack).to_contain_text(label)

        page.locator(".activitybar").get_by_role("tab", name="Run and Debug").click()
        start()
        break_at("Neg(")
        expect(dots).to_have_count(1)
        press("Stop")
        expect(page.locator(".debug-toolbar")).to_be_hidden()
        start()
        break_at("Abs(")
        expect(dots).to_have_count(2)
        continues_to("Neg 'b'")
        continues_to("Abs 'y'")

        editor.command("Focus on Debug Console View")
        expect(page.locator(".repl-input-wrapper .monaco-editor.focused")).to_be_visible()
        page.keyboard.insert_text("n = 8")
        page.keyboard.press("Enter")
        expect(page.locator(".tab.active")).to_contain_text("n=8")
        break_at("Exp(")
        expect(dots).to_have_count(1)
        press("Restart")
        expect(stack).to_contain_text("step 0 of")
        expect(reason).to_contain_text("entry", ignore_case=True)
        continues_to("Neg 'b'")
        continues_to("Exp 'c'")

        sound = model.read_bytes()
        model.write_text("no model")
        press("Restart")
        expect(page.locator(".debug-toolbar")).to_be_hidden()
        expect(page.locator(".repl")).to_contain_text("Cannot restart")
        model.write_bytes(sound)
        start()
        continues_to("Neg 'b'")
