// Fills a tab with the debugger. The tab's kernel reads the model and supplies the front end; see hosts/document.py.

const SERVE = "import shapestep_widgets.hosts.jupyter_tab as tab; tab.listen()";
const TARGET = "shapestep.document";

/**
 * @param {any} panel the tab's content
 * @param {any} session its session context
 * @param {string | null} file a name in the kernel's folder; without one, the debugger asks for a model
 * @param {(beside: string, code: string) => unknown} openNotebook
 */
export function showDebugger(panel, session, file, openNotebook) {
  let unmount = () => {};
  /** @param {string} text */
  const say = (text) => {
    const notice = Object.assign(document.createElement("p"), { textContent: text });
    notice.style.cssText = "margin: 2em; color: var(--jp-ui-font-color1); white-space: pre-wrap";
    panel.node.replaceChildren(notice);
  };

  const connect = async () => {
    unmount();
    say("Starting shapestep…");
    await session.ready;
    const { kernel } = session.session;
    const { content } = await kernel.requestExecute({ code: SERVE, silent: true }).done;
    if (content.status !== "ok") {
      return say(
        `The kernel ${kernel.name} cannot start shapestep: ${content.evalue}\nInstall shapestep in it.`,
      );
    }
    const comm = kernel.createComm(TARGET);
    const { script, styles } = await new Promise((resolve) => {
      comm.onMsg = (/** @type {any} */ message) => resolve(message.content.data.assets);
      comm.open({ file });
    });
    const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    const frontEnd = (await import(url).finally(() => URL.revokeObjectURL(url))).default;
    unmount = await frontEnd.render({
      el: panel.node,
      styles,
      send: (/** @type {object} */ request) => comm.isDisposed || comm.send(request),
      listen: (/** @type {(reply: object) => void} */ receive) => {
        comm.onMsg = (/** @type {any} */ message) => receive(message.content.data);
      },
      openNotebook: (/** @type {string} */ code) => openNotebook(session.path, code),
    });
  };

  // A restarted kernel has forgotten the model, so open it again once the kernel is back.
  let isRestarting = false;
  session.statusChanged.connect((/** @type {unknown} */ _, /** @type {string} */ status) => {
    if (status.endsWith("restarting")) isRestarting = true;
    else if (status === "idle" && isRestarting) {
      isRestarting = false;
      connect();
    }
  });
  panel.disposed.connect(() => unmount());
  connect();
}
