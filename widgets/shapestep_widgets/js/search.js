// Finding a node, an input, an output or a weight.

import { counted, grouped, live } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

export function searchBox(link) {
  let typed = "";
  let answered = Promise.resolve();

  const show = (found) => link.set({ found });

  function type({ target }) {
    const text = (typed = target.value);
    if (!text.trim()) return show(null);
    answered = answered.then(async () => {
      if (text !== typed) return;
      const { result } = await link.ask("search", { text });
      if (text === typed && result && root.matches(":focus-within")) show({ ...result, index: 0 });
    });
  }

  function choose({ target }) {
    root.closest(".sd-root").focus({ preventScroll: true });
    link.run("reveal", target);
  }

  async function press(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by && event.key !== "Enter") return;
    event.preventDefault();
    await answered;
    const { found } = link.state;
    if (!found?.matches.length) return;
    if (!by) return choose(found.matches[found.index]);
    show({ ...found, index: (found.index + by + found.matches.length) % found.matches.length });
    root.querySelector("[aria-selected=true]").scrollIntoView({ block: "nearest" });
  }

  const results = ({ matches, total, index }) =>
    h(
      ".dropdown",
      { tabindex: -1, onpointerdown: (event) => event.preventDefault() },
      h(
        ".menu-heading",
        {},
        total > matches.length
          ? `The first ${matches.length} of ${grouped(total)} matches`
          : counted(total, "result"),
      ),
      h(
        "",
        { role: "listbox", "aria-label": "Matches" },
        matches.map((match, at) =>
          h(
            ".menu-item",
            { role: "option", "aria-selected": at === index, onclick: () => choose(match) },
            h("b", {}, match.kind),
            h("span.ellipsis.mono.quiet", { title: match.name }, match.name),
            match.place && h("span.tag", {}, match.place),
            match.source && h("span.ellipsis.mono.source", { title: match.source }, match.source),
          ),
        ),
      ),
    );

  const root = live(link, ".search", ["found"], ({ found }) => [
    icon("search"),
    h("input.field", {
      role: "combobox",
      "aria-label": "Find a node",
      "aria-expanded": Boolean(found),
      placeholder: "Find a node",
      title: "Find a node (/)",
      spellcheck: "false",
      oninput: type,
      onfocus: (event) => (event.target.select(), type(event)),
      onkeydown: press,
      onblur: () => show(null),
    }),
    found && results(found),
  ]);
  link.watch(["opened"], () => root.querySelectorAll("input").forEach((input) => (input.value = typed = "")));
  return root;
}
