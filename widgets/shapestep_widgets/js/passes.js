// The pass list: choose and order the passes, and see what each did.

import { blocks } from "./blocks.js";
import { breakpointTool } from "./breakpoints.js";
import { button, counted, grouped, live, tool } from "./controls.js";
import { h, when } from "./dom.js";

const signed = (delta) => (delta < 0 ? `−${grouped(-delta)}` : delta > 0 ? `+${grouped(delta)}` : "±0");

export function passesPanel(link) {
  const root = live(
    link,
    "section.passes",
    ["passes", "breakpoints", "tables"],
    ({ passes }) => [
      h(
        ".heading.bar",
        {},
        "Passes",
        passes.nodes &&
          h("span.aside", { title: "Nodes before and after" }, passes.nodes.map(grouped).join(" → ")),
        button("Verify", () => link.run("verify"), {
          class: "sd-link",
          title:
            "Run the model before and after the passes at several sizes, and find the first rewrite that changes a result",
        }),
      ),
      limits(link, passes),
      h(
        ".pass-list",
        { "data-list": ".sd-pass" },
        passes.list.map((pass) => passRow(link, pass, pass.name === passes.current)),
      ),
      passes.cards.some(Boolean) && h(".padded.blocks", {}, blocks(link, passes.cards)),
    ],
    { "aria-label": "Passes" },
  );
  let current = null;
  link.watch(["passes"], ({ passes }) => {
    const [row, sidebar] = [root.querySelector("[aria-current=true]"), root.closest(".sd-sidebar")];
    if (row && sidebar && passes.current !== current) {
      sidebar.scrollTop += Math.max(
        row.getBoundingClientRect().bottom + 8 - sidebar.getBoundingClientRect().bottom,
        0,
      );
    }
    current = passes?.current;
  });
  return root;
}

function passRow(link, { name, about, on, rewrites, delta }, isCurrent) {
  async function move(by, event) {
    const pressed = event.currentTarget;
    await link.run("move_pass", { name, by });
    pressed.closest(".sd-pass").querySelector(".sd-pass-name").focus({ preventScroll: true });
  }
  const did = rewrites === null ? "" : `\n${counted(rewrites, "rewrite")}, ${signed(delta)} nodes`;
  return h(
    ".pass",
    { key: name, class: when({ idle: !on || rewrites === 0 }), "aria-current": isCurrent },
    h("input", {
      type: "checkbox",
      checked: on,
      "aria-label": `Run ${name}`,
      onchange: () => link.run("switch_pass", { name, on: !on }),
    }),
    h(
      "button.pass-name.ellipsis",
      { type: "button", title: `${name}: ${about}${did}`, onclick: () => link.run("explain_pass", { name }) },
      name,
    ),
    h(
      ".pass-order",
      {},
      tool("up", `Run ${name} earlier`, (event) => move(-1, event)),
      tool("down", `Run ${name} later`, (event) => move(1, event)),
    ),
    rewrites > 0 && h("span.delta", { title: did.trim() }, signed(delta)),
    breakpointTool(link, "pass", name, `Break on ${name}`),
  );
}

function limits(link, { skipped, dormant, stop_after }) {
  const parts = [
    skipped.length > 0 && `Skipping ${skipped.map((number) => `#${number}`).join(", ")}.`,
    dormant > 0 && `Keeping ${counted(dormant, "skip")} for rewrites that do not come up now.`,
    stop_after !== null && `Stopping after ${counted(stop_after, "rewrite")}.`,
  ].filter(Boolean);
  const undo = () => link.run("lift_limits");
  return (
    parts.length > 0 &&
    h(
      ".row.padded.limits",
      {},
      h("span.grow", {}, parts.join(" ")),
      button("Undo", undo, { class: "sd-link" }),
    )
  );
}
