// Hosting the Tensors and Sizes viewers, which get their data only while they can be seen.

import { mountSizes } from "../sizes/sizes.js";
import { mountTensor } from "../tensors/tensors.js";
import { element } from "./dom.js";

export const tensorsPanel = (link) =>
  viewer(link, "tensors", mountTensor, "tensor", (viewers) => viewers.tensor_stamp);

export const sizesPanel = (link) =>
  viewer(link, "sizes", mountSizes, "sizes", (viewers) => viewers.sizes_stamp);

function viewer(link, tab, mount, command, stampOf) {
  const [holder, message] = [element(".holder"), element(".empty", { hidden: true })];
  let [request, shown, isAsking] = [{}, null, false];
  let drawnFor = null; // the model whose data the view has. Its settings must not reach the next one.

  async function refresh() {
    const { viewers } = link.state;
    if (!viewers || link.state.tab !== tab || isAsking || shown === stampOf(viewers)) return;
    [shown, isAsking] = [stampOf(viewers), true];
    const [sent, { opened }] = [request, link.state];
    const { result, error } = await link.ask(command, { request });
    isAsking = false;
    if (opened !== link.state.opened) return refresh();
    drawnFor = opened;
    [holder.hidden, message.hidden, message.textContent] = [Boolean(error), !error, error?.message ?? ""];
    if (error) request = {};
    else view.update(result);
    if (result && request === sent) request = result.request ?? request;
    refresh();
  }

  const view = mount(holder, {
    request(next) {
      if (drawnFor !== link.state.opened) return;
      [request, shown] = [next, null];
      refresh();
    },
    setSize: (symbol, value) => link.latest("set_sizes", { dims: { [symbol]: value } }),
  });
  link.watch(["opened"], () => ([request, shown] = [{}, null]));
  link.watch(["tab"], () => message.hidden || (shown = null));
  link.watch(["viewers", "tab", "opened"], refresh);
  link.onClose(() => view.destroy());
  return element(".viewer", {}, holder, message);
}
