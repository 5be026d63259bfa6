// Choosing a model: by path, by upload or from the examples.

import { button, field, pickFile } from "./controls.js";
import { element, h, patch } from "./dom.js";
import { icon } from "./icons.js";

/** The form that gives `command` a model as its `source`. */
export function modelForm(link, command) {
  const finish = ({ error }) => error || link.set({ dialog: null });
  const open = (source) => source && link.run(command, { source }).then(finish);
  const upload = (file) => link.upload(file, command).then(finish);
  const complete = async ({ target }) => {
    const { result } = await link.ask("complete_path", { text: target.value });
    link.set({ completions: result });
  };
  const list = `${link.name}-${command}-paths`;
  return h(
    ".opener",
    {
      ondragover: (event) => (event.preventDefault(), event.stopPropagation()),
      ondrop: (event) => (
        event.preventDefault(),
        event.dataTransfer.files[0] && upload(event.dataTransfer.files[0])
      ),
    },
    h(
      "form.row",
      { onsubmit: (event) => (event.preventDefault(), open(event.target.elements[0].value.trim())) },
      field("Path of a model", "", () => {}, {
        placeholder: "Path of an ONNX, TFLite, Circle or .pt2 file",
        list,
        oninput: complete,
      }),
      h(
        "datalist",
        { id: list },
        (link.state.completions ?? []).map((value) => h("option", { value })),
      ),
      button("Open", null, { type: "submit", class: "sd-primary" }),
      button([icon("upload"), "Upload"], () => pickFile("", upload)),
    ),
    h(".heading", {}, "Examples", h("span.aside", {}, "real architectures with random weights")),
    h(
      ".examples",
      {},
      link.state.model.examples.map(({ source, name, about }) =>
        h(
          "button.example",
          { type: "button", onclick: () => open(source) },
          h("b", {}, name),
          h("span.quiet", {}, about),
        ),
      ),
    ),
  );
}

/** What shows while no model is open. */
export function welcome(link, { canOpen }) {
  const root = element(".welcome");
  link.watch(["model", "completions"], ({ model }) => {
    const greeting = [
      h(".brand", {}, "shapestep"),
      h(".quiet", {}, "Open a model to step through its shapes, its optimization and a run."),
    ];
    if (model.name !== undefined) patch(root, []);
    else patch(root, canOpen ? [greeting, modelForm(link, "load")] : h(".quiet", {}, "No model is open."));
  });
  patch(root, h(".quiet", {}, "Waiting for the kernel…"));
  return root;
}
