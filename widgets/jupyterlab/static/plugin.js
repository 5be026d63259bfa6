// What shapestep adds to JupyterLab: a viewer for model files, a Launcher card, and `shapestep lab MODEL`.
// JupyterLab's own objects are typed `any`, since its typings are 480 MB of packages.

import { showDebugger } from "./tab.js";

const NAME = "shapestep";
const VIEWER = "shapestep debugger";
const NEW_TAB = "shapestep:new";
const KERNEL = { autoStartDefault: true, shouldStart: true, canStart: true, shutdownOnDispose: true };
const ICON = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24" fill="none" stroke="#1976d2"
  stroke-width="2.4" stroke-linejoin="round"><path d="M2 21h6v-6h7V9h7V3"/><path d="M3 3h7v6H3z"/></svg>`;

/** @param {(name: string) => Promise<any>} load gives one of JupyterLab's packages */
export async function createPlugin(load) {
  const names = [
    "application",
    "apputils",
    "coreutils",
    "docregistry",
    "launcher",
    "notebook",
    "ui-components",
  ];
  const lab = Object.assign({}, ...(await Promise.all(names.map(load))));
  return {
    id: `${NAME}:plugin`,
    autoStart: true,
    optional: [lab.ILayoutRestorer, lab.ILauncher, lab.INotebookTracker],
    /** @type {(app: any, restorer: any, launcher: any, notebooks: any) => void} */
    activate(app, restorer, launcher, notebooks) {
      const icon = new lab.LabIcon({ name: `${NAME}:icon`, svgstr: ICON });
      addViewer(lab, app, restorer, icon);
      addEmptyTab(lab, app, restorer, icon);
      launcher?.add({ command: NEW_TAB, category: "Other" });
      notebooks?.widgetAdded.connect(
        /** @type {(tracker: any, panel: any) => unknown} */ (_, panel) => runIfLaunched(lab, panel),
      );
    },
  };
}

/** @type {(lab: any, app: any, restorer: any, icon: any) => void} */
function addViewer(lab, app, restorer, icon) {
  // With no file format JupyterLab fetches no content, and it neither autosaves nor checkpoints a model that
  // is marked as kept by someone else.
  class UnreadFile extends lab.TextModelFactory {
    get name() {
      return NAME;
    }
    get fileFormat() {
      return null;
    }
    createNew() {
      return new lab.DocumentModel({ collaborationEnabled: true });
    }
  }

  const tracker = new lab.WidgetTracker({ namespace: NAME });
  class Viewer extends lab.ABCWidgetFactory {
    /** @param {object} options */
    // biome-ignore lint/complexity/noUselessConstructor: tsc cannot see the base class's parameters
    constructor(options) {
      super(options);
    }
    /** @param {any} context */
    createNewWidget(context) {
      const tab = new lab.DocumentWidget({ content: emptyPanel(lab), context });
      tab.title.icon = icon;
      forbidSaving(lab, context);
      tracker.add(tab);
      const file = lab.PathExt.basename(context.path);
      context.ready.then(() =>
        showDebugger(tab.content, context.sessionContext, file, notebookOpener(lab, app)),
      );
      return tab;
    }
  }

  const fileTypes = [
    {
      name: "shapestep-model",
      displayName: "Model",
      extensions: [".onnx", ".tflite", ".circle", ".pt2"],
      icon,
    },
    { name: "shapestep-report", displayName: "ZIP archive", extensions: [".zip"] },
  ];
  for (const type of fileTypes) app.docRegistry.addFileType({ ...type, fileFormat: "base64" });
  const typeNames = fileTypes.map((type) => type.name);
  app.docRegistry.addModelFactory(new UnreadFile());
  app.docRegistry.addWidgetFactory(
    new Viewer({
      name: VIEWER,
      modelName: NAME,
      fileTypes: typeNames,
      defaultFor: typeNames,
      readOnly: true,
      preferKernel: true,
      canStartKernel: true,
      autoStartDefault: true,
      shutdownOnClose: true,
    }),
  );
  restorer?.restore(tracker, {
    command: "docmanager:open",
    args: (/** @type {any} */ tab) => ({ path: tab.context.path, factory: VIEWER }),
    name: (/** @type {any} */ tab) => tab.context.path,
  });
}

/**
 * The browser has no content to write. Save, Save All and Ctrl+S would fail, and Save As would first delete its target.
 * @type {(lab: any, context: any) => void}
 */
function forbidSaving(lab, context) {
  const skip = async () => {};
  const saveAs = () => lab.showErrorMessage("Save As", "Save a model from the debugger's Model menu.");
  Object.assign(context, { save: skip, createCheckpoint: skip, saveAs });
}

/** @type {(lab: any, app: any, restorer: any, icon: any) => void} */
function addEmptyTab(lab, app, restorer, icon) {
  const tracker = new lab.WidgetTracker({ namespace: `${NAME}-empty` });
  /** @type {WeakMap<object, string>} */
  const sessionPaths = new WeakMap();
  app.commands.addCommand(NEW_TAB, {
    label: NAME,
    caption: "Debug a model",
    icon,
    /** @param {{cwd?: string, path?: string}} args */
    async execute({ cwd = "", path = lab.PathExt.join(cwd, `${NAME}-${Date.now()}`) }) {
      const { sessions, kernels, kernelspecs } = app.serviceManager;
      const managers = { sessionManager: sessions, kernelManager: kernels, specsManager: kernelspecs };
      const session = new lab.SessionContext({ ...managers, path, name: NAME, kernelPreference: KERNEL });
      const tab = new lab.MainAreaWidget({ content: emptyPanel(lab) });
      Object.assign(tab.title, { label: NAME, icon, closable: true });
      tab.disposed.connect(() => session.dispose());
      sessionPaths.set(tab, path);
      app.shell.add(tab, "main");
      await tracker.add(tab);
      session.initialize();
      showDebugger(tab.content, session, null, notebookOpener(lab, app));
      return tab;
    },
  });
  restorer?.restore(tracker, {
    command: NEW_TAB,
    args: (/** @type {object} */ tab) => ({ path: sessionPaths.get(tab) }),
    name: (/** @type {object} */ tab) => sessionPaths.get(tab),
  });
}

/** @param {any} lab */
function emptyPanel(lab) {
  const LuminoWidget = Object.getPrototypeOf(lab.MainAreaWidget);
  return new LuminoWidget();
}

/** @type {(lab: any, app: any) => (beside: string, code: string) => Promise<void>} */
function notebookOpener(lab, app) {
  return async (beside, code) => {
    const kernelName = app.serviceManager.kernelspecs.specs.default;
    const panel = await app.commands.execute("notebook:create-new", {
      cwd: lab.PathExt.dirname(beside),
      kernelName,
    });
    await panel.context.ready;
    panel.content.widgets[0].model.sharedModel.setSource(code);
    await runFirstCell(lab, panel);
  };
}

/**
 * Runs the notebook that `shapestep lab MODEL` wrote. The server names it, so no file or link can ask for this.
 * @type {(lab: any, panel: any) => Promise<void>}
 */
async function runIfLaunched(lab, panel) {
  const launched = JSON.parse(lab.PageConfig.getOption("shapestepLaunch") || "null");
  if (launched?.path !== panel.context.path) return;
  await panel.context.ready;
  const cell = panel.content.widgets[0].model;
  const hasRun = sessionStorage.getItem(launched.id) !== null;
  if (hasRun || cell.sharedModel.getSource() !== launched.code) return;
  sessionStorage.setItem(launched.id, "");
  await runFirstCell(lab, panel);
}

/** @type {(lab: any, panel: any) => Promise<void>} */
async function runFirstCell(lab, panel) {
  await panel.sessionContext.ready;
  panel.content.activeCellIndex = 0;
  await lab.NotebookActions.run(panel.content, panel.sessionContext);
}
