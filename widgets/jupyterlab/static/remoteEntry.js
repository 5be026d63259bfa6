// JupyterLab loads an extension as a module-federation container. This one is written out, and not bundled,
// so that neither building nor installing shapestep needs Node.

{
  const here = /** @type {HTMLScriptElement} */ (document.currentScript).src;
  /** @type {Record<string, Record<string, {get: () => Promise<() => unknown>}>>} */
  let shared = {};

  /** @param {string} name */
  const jupyterLabPackage = async (name) => (await Object.values(shared[`@jupyterlab/${name}`])[0].get())();

  const container = {
    /** @param {typeof shared} scope */
    init(scope) {
      shared = scope;
    },
    async get() {
      // Voilà loads every extension too, and has no file browser to open models from.
      if (!("@jupyterlab/launcher" in shared)) return () => [];
      const { createPlugin } = await import(new URL("plugin.js", here).href);
      const plugin = await createPlugin(jupyterLabPackage);
      return () => plugin;
    },
  };
  Object.assign(window, { _JUPYTERLAB: { ...Reflect.get(window, "_JUPYTERLAB"), shapestep: container } });
}
