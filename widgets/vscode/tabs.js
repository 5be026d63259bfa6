// The debugger's front end in VS Code: a model's editor tab, and the graph beside a debug session.
// Python supplies the front end and answers it. This file only passes messages on.

const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { createInterface } = require("node:readline");
const vscode = require("vscode");

const SERVE = ["-P", "-m", "shapestep_widgets.hosts.editor_tab"];
const GRAPH = "shapestep/graph";

/** @typedef {(folder: vscode.WorkspaceFolder | undefined) => Promise<string>} FindPython */

/** @type {(context: vscode.ExtensionContext, findPython: FindPython) => vscode.Disposable[]} */
exports.registerTabs = (context, findPython) => [
  vscode.window.registerCustomEditorProvider(
    "shapestep.debugger",
    {
      openCustomDocument: (uri) => ({ uri, dispose() {} }),
      resolveCustomEditor: ({ uri }, tab) => serveModel(context, uri, tab, findPython),
    },
    { webviewOptions: { retainContextWhenHidden: true } },
  ),
  vscode.debug.onDidStartDebugSession((session) => {
    const isWanted = vscode.workspace.getConfiguration("shapestep").get("showGraph");
    if (session.type === "shapestep" && isWanted && !session.configuration.noDebug)
      onceListed(session, () => showGraph(context, session));
  }),
];

/**
 * In a window with no editor, VS Code would put the graph in the first column, and then the listing over it.
 * @type {(session: vscode.DebugSession, then: () => void) => void}
 */
function onceListed(session, then) {
  const look = () => {
    if (!vscode.window.visibleTextEditors.some(({ document }) => document.languageId === "shapestep")) return;
    listeners.dispose();
    then();
  };
  /** @type {vscode.Disposable} */
  const listeners = vscode.Disposable.from(
    vscode.window.onDidChangeVisibleTextEditors(look),
    vscode.debug.onDidTerminateDebugSession(({ id }) => id === session.id && listeners.dispose()),
  );
  look();
}

/** @type {(context: vscode.ExtensionContext, uri: vscode.Uri, tab: vscode.WebviewPanel, find: FindPython) => Promise<void>} */
async function serveModel(context, uri, tab, findPython) {
  let isClosed = false;
  tab.onDidDispose(() => {
    isClosed = true;
  });
  const folder = vscode.workspace.getWorkspaceFolder(uri);
  const python = await findPython(folder);
  if (isClosed) return;

  const { webview } = tab;
  const child = spawn(python, [...SERVE, uri.fsPath], { cwd: folder?.uri.fsPath });
  let lastWords = "";
  createInterface(child.stderr).on("line", (line) => {
    lastWords = line;
  });
  createInterface(child.stdout).on("line", (line) => webview.postMessage(JSON.parse(line)));
  child.stdin.on("error", () => {}); // "close" reports it.
  child.on("close", (code, signal) => {
    const ended = `shapestep's Python ended (${signal ?? `exit code ${code}`}). Open the file again. ${lastWords}`;
    if (!isClosed) webview.postMessage({ ended });
  });
  tab.onDidDispose(() => child.kill());
  webview.onDidReceiveMessage((request) => child.stdin.write(`${JSON.stringify(request)}\n`));
  fill(context, webview, "debugger");
}

/** @type {(context: vscode.ExtensionContext, session: vscode.DebugSession) => void} */
function showGraph(context, session) {
  const where = { viewColumn: vscode.ViewColumn.Two, preserveFocus: true };
  const tab = vscode.window.createWebviewPanel(GRAPH, "Graph", where, { retainContextWhenHidden: true });
  const clicks = new Set();
  const listeners = vscode.Disposable.from(
    tab.webview.onDidReceiveMessage((request) => {
      if (request.command === "click") clicks.add(request.id);
      session.customRequest(GRAPH, { message: request });
    }),
    vscode.debug.onDidReceiveDebugSessionCustomEvent(({ session: from, event, body }) => {
      if (from.id !== session.id || event !== GRAPH) return;
      tab.webview.postMessage(body);
      if (clicks.delete(body.id)) showSelectedLine(session);
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => id === session.id && tab.dispose()),
  );
  tab.onDidDispose(() => listeners.dispose());
  fill(context, tab.webview, "graph");
}

/** @param {vscode.DebugSession} session */
async function showSelectedLine(session) {
  const { source, line } = await session.customRequest("shapestep/selectedLine");
  if (!source) return;
  await vscode.window.showTextDocument(vscode.debug.asDebugSourceUri(source, session), {
    selection: new vscode.Range(line - 1, 0, line - 1, 0),
    viewColumn: vscode.ViewColumn.One,
  });
}

/** @type {(context: vscode.ExtensionContext, webview: vscode.Webview, panel: "debugger" | "graph") => void} */
function fill(context, webview, panel) {
  const nonce = randomUUID();
  const file = (/** @type {string} */ name) =>
    webview.asWebviewUri(vscode.Uri.joinPath(context.extensionUri, name));
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}' blob:`,
    `style-src 'unsafe-inline' ${webview.cspSource}`,
    "img-src data: blob:",
    "media-src data: blob:",
  ];
  webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [context.extensionUri] };
  webview.html = `<!doctype html>
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <link rel="stylesheet" href="${file("webview.css")}">
    <body><main data-panel="${panel}"><p>Starting shapestep…</p></main></body>
    <script type="module" nonce="${nonce}" src="${file("webview.mjs")}"></script>`;
}
