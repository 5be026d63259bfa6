// Starts `python -m shapestep dap`. Everything else happens in that process.
const { execFile } = require("node:child_process");
const { homedir } = require("node:os");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { registerTabs } = require("./tabs.js");

// -P keeps a folder of the workspace from shadowing an installed package.
const ADAPTER = ["-P", "-m", "shapestep", "dap"];
// VS Code says nothing if the adapter dies as it starts, so look for what it imports first.
const MISSING = "next((f'{m} is not installed' for m in ('shapestep', 'numpy', 'typer', 'msgspec') if not u.find_spec(m)), 0)";
const PROBE = ["-P", "-c", `import importlib.util as u; raise SystemExit(${MISSING})`];
// A tensor as the listing spells it: quoted, or a run of the characters of exported names.
const NAME = /"(?:[^"\\]|\\.)*"|[\w…/.]+(?::+[\w/.]+)*/;

/** The launch setting, else ours, else the interpreter chosen in the Python extension, else the PATH's. */
async function interpreter(session) {
  const folder = session.workspaceFolder?.uri;
  const setting = (section, key) =>
    vscode.workspace.getConfiguration(section, folder).get(key)?.replaceAll("${workspaceFolder}", folder?.fsPath ?? ".");
  return (
    session.configuration.python ||
    setting("shapestep", "python") ||
    (await chosenInterpreter(folder)) ||
    setting("python", "defaultInterpreterPath") ||
    (process.platform === "win32" ? "python" : "python3")
  );
}

async function chosenInterpreter(folder) {
  const environments = (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  const chosen = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
  return chosen?.executable.uri?.fsPath;
}

async function workingInterpreter(session) {
  const python = (await interpreter(session)).replace(/^~(?=[/\\])/, homedir);
  const options = { cwd: session.workspaceFolder?.uri.fsPath };
  try {
    await promisify(execFile)(python, PROBE, options);
  } catch (error) {
    const cause = (error.stderr || error.message).trim().split("\n").at(-1);
    throw new Error(
      `Cannot start shapestep with ${python} (${cause}). Install it there, or choose a Python 3.11 or later ` +
        `that has it, with "Python: Select Interpreter" or the setting shapestep.python.`,
    );
  }
  return python;
}

async function createDebugAdapterDescriptor(session) {
  const options = { cwd: session.workspaceFolder?.uri.fsPath };
  return new vscode.DebugAdapterExecutable(await workingInterpreter(session), ADAPTER, options);
}

async function launchFor(uri) {
  const filters = { Models: ["onnx", "tflite", "circle", "pt2"], "All files": ["*"] };
  const model = uri ?? (await vscode.window.showOpenDialog({ title: "Debug a model", filters }))?.[0];
  return model && { type: "shapestep", request: "launch", name: model.path.split("/").at(-1), model: model.fsPath };
}

async function debugModel(uri) {
  const launch = await launchFor(uri);
  if (launch) {
    await vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(vscode.Uri.file(launch.model)), launch);
  }
}

function provideEvaluatableExpression(document, position) {
  const range = document.getWordRangeAtPosition(position, NAME);
  return range && new vscode.EvaluatableExpression(range);
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.commands.registerCommand("shapestep.debug", debugModel),
    vscode.debug.registerDebugAdapterDescriptorFactory("shapestep", { createDebugAdapterDescriptor }),
    vscode.debug.registerDebugConfigurationProvider("shapestep", {
      // Without a launch.json, F5 comes here with an empty configuration.
      resolveDebugConfiguration: (folder, launch) => (launch.type ? launch : launchFor()),
      // Listings are files, since VS Code forgets the breakpoints of any other source when a session ends.
      resolveDebugConfigurationWithSubstitutedVariables: (folder, launch) => ({
        listingFolder: vscode.Uri.joinPath(context.globalStorageUri, "listings").fsPath,
        ...launch,
      }),
    }),
    vscode.languages.registerEvaluatableExpressionProvider("shapestep", { provideEvaluatableExpression }),
    ...registerTabs(context, (workspaceFolder) => workingInterpreter({ workspaceFolder, configuration: {} })),
  );
};
