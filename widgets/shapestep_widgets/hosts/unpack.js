// The one script of a recorded page. It unpacks the front end and the recording, and starts them.

const packed = atob(document.querySelector('script[type="application/gzip"]')?.textContent ?? "");
const stream = new Blob([Uint8Array.from(packed, (char) => char.charCodeAt(0))]).stream();
const { script, ...contents } = await new Response(
  stream.pipeThrough(new DecompressionStream("gzip")),
).json();
const player = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
player.default.render({ el: document.body, ...contents });

export {};
