"""From a click in the debugger to the next paint, in JupyterLab and Chromium, as medians.

SHAPESTEP_CORPUS=... python tests/benchmarks/widget_latency.py
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.corpus import listed_models
from support.lab import running_lab
from support.large import residual_chain
from support.widgets import save

ROUNDS = 31

_CLICK_TO_PAINT = """async (root, {control, text, watched}) => {
  const [target, witness] = [control, watched].map((selector) => root.querySelector(selector));
  const read = () => witness.title || witness.textContent, before = read();
  const changed = new Promise((resolve) => {
    const observer = new MutationObserver(() => read() !== before && resolve(observer.disconnect()));
    observer.observe(witness, {attributes: true, characterData: true, childList: true, subtree: true});
  });
  const start = performance.now();
  if (text === null) target.click();
  else Object.assign(target, {value: text}).dispatchEvent(new Event("change"));
  await changed;
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - start;
}"""


def click_to_paint(widget, control, watched, texts):
    times = []
    for text in texts:
        widget.page.wait_for_timeout(200)  # The pace of a person, which also lets the last glide end.
        times.append(widget.evaluate(_CLICK_TO_PAINT, {"control": control, "text": text, "watched": watched}))
    return statistics.median(times)


def step(widget):
    return click_to_paint(widget, "[aria-label='Step forward']", ".sd-position", [None] * ROUNDS)


def size_change(lab, widget):
    """Its time, and that over one inference. The two are measured in turn, as a machine's speed drifts."""
    lab.execute("import timeit; model = d.model")
    inference = "1000 * timeit.timeit(lambda: model.override().infer(), 'gc.enable()', number=1)"
    rounds = []
    for size in range(20, 20 + ROUNDS):
        change = click_to_paint(widget, "[aria-label=phonemes]", "[aria-label='Shape of input']", [str(size)])
        rounds.append((change, change / lab.value(inference)))
    return map(statistics.median, zip(*rounds))


def open_model(lab, source):
    """The widget, and the seconds from running its cell to a picture."""
    start = time.perf_counter()
    widget = lab.run(f"d = shapestep.debug({str(source)!r}); d")
    widget.locator(".ss-box").first.wait_for()
    return widget, time.perf_counter() - start


def go(lab, widget, phase, position):
    lab.execute(f"d.session.go({phase!r}, {position})")
    widget.locator(f"[aria-label=Timeline][aria-valuenow='{position}']").wait_for()


def main(lab):
    piper = next(listed.path for listed in listed_models() if listed.name.endswith("piper"))
    widget, seconds = open_model(lab, "example:yolo")
    print(f"first picture, YOLO, with the imports     {seconds:8.2f} s")
    print(f"step, YOLO (48 nodes)                     {(small := step(widget)):8.0f} ms")

    widget, seconds = open_model(lab, piper)
    print(f"first picture, Piper (3,845 nodes)        {seconds:8.2f} s")
    go(lab, widget, "shapes", 1500)
    print(
        f"step, Piper                               {(large := step(widget)):8.0f} ms  {large / small:.2f}x"
    )
    change, ratio = size_change(lab, widget)
    print(f"size change, Piper                        {change:8.0f} ms  {ratio:.2f}x one inference")
    go(lab, widget, "passes", 50)
    print(f"a rewrite's diff, Piper                   {(diff := step(widget)):8.0f} ms  {diff / small:.2f}x")

    widget, seconds = open_model(lab, save(residual_chain(100_000), lab.folder / "large.onnx"))
    print(f"first picture, 100,000 nodes              {seconds:8.2f} s")
    go(lab, widget, "shapes", 50_000)
    print(f"step, 100,000 nodes                       {(huge := step(widget)):8.0f} ms  {huge / small:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        lab.execute("import shapestep")
        main(lab)
