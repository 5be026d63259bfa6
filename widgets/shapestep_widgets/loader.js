// Links the ES modules in SOURCES, which assets.py puts before this file.
// anywidget loads one script from a blob, where relative imports have nothing to be relative to.
// So each module becomes a blob of its own, with its imports pointed at the others.

const urls = new Map();

function urlOf(path) {
  if (!urls.has(path)) {
    const linked = SOURCES[path].replace(/ from "(\.[^"]+)";/g, (_, relative) => {
      const target = new URL(relative, `file:///${path}`).pathname.slice(1);
      return ` from "${urlOf(target)}";`;
    });
    urls.set(path, URL.createObjectURL(new Blob([linked], { type: "text/javascript" })));
  }
  return urls.get(path);
}

// Not awaited here: anywidget gives this file only two seconds to load.
const main = import(urlOf(ENTRY)).finally(() => urls.forEach((url) => URL.revokeObjectURL(url)));

export default { render: async (context) => (await main).render(context) };
