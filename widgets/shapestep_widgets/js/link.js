// The line to Python: the state that it has sent, and the commands that go to it. See server.py.

const CHUNK = 3 << 19; // bytes of an upload in one message, well under Jupyter's limit
const PATIENCE = 300; // milliseconds before waiting is shown
const SILENCE = 6000; // and before the kernel is said not to answer

export class Link {
  state = { model: null, busy: null, error: null };
  /** Tells this view's requests from those of other views of the same widget. */
  name = `sd-${Math.random().toString(36).slice(2)}`;
  #model;
  #count = 0;
  #pending = new Map();
  #watchers = [];
  #cleanups = [];
  #wrap = (update) => update();
  #newest = new Map();
  #slow = 0;
  #silent = 0;
  #isUploading = false;

  constructor(model) {
    this.#model = model;
    model.on("msg:custom", this.#receive);
    model.on("comm_live_update", this.#doubt);
  }

  close() {
    this.#model.off("msg:custom", this.#receive);
    this.#model.off("comm_live_update", this.#doubt);
    clearTimeout(this.#slow);
    clearTimeout(this.#silent);
    this.#cleanups.forEach((cleanup) => cleanup());
  }

  onClose(cleanup) {
    this.#cleanups.push(cleanup);
  }

  /** `wrap` gets each update of the page as a function to call. */
  aroundUpdates(wrap) {
    this.#wrap = wrap;
  }

  get backlog() {
    return this.#pending.size;
  }

  /** Call `react` whenever one of these sections of the state changes. */
  watch(sections, react) {
    this.#watchers.push({ sections, react });
  }

  /** Change sections of the state. Python sets most of them; a few belong to the browser alone. */
  set(changes) {
    Object.assign(this.state, changes);
    const concerned = this.#watchers.filter(({ sections }) => sections.some((name) => name in changes));
    this.#wrap(() => concerned.forEach(({ react }) => react(this.state)));
  }

  /** Resolves to `{result}` or `{error}`. */
  ask(command, args = {}) {
    const id = `${this.name}-${this.#count++}`;
    if (!this.#pending.size) {
      this.#slow = setTimeout(() => this.state.busy || this.set({ busy: { task: "Working" } }), PATIENCE);
      this.#silent = setTimeout(() => this.set({ busy: { task: "Waiting for the kernel", isSilent: true } }), SILENCE);
    }
    return new Promise((resolve) => {
      this.#pending.set(id, resolve);
      this.#send({ id, command, args });
      if (this.state.isLost) this.#lose();
    });
  }

  /** As `ask`, with an error shown in the banner. */
  async run(command, args) {
    const reply = await this.ask(command, args);
    const error = reply.error?.cancelled ? null : (reply.error ?? null);
    if (error || this.state.error) this.set({ error });
    return reply;
  }

  /** As `run`, for a stream of commands of which only the last matters, such as those of a slider. */
  latest(command, args) {
    const stream = this.#newest.get(command) ?? {};
    this.#newest.set(command, stream);
    stream.args = args;
    return (stream.done ??= this.#drain(command, stream));
  }

  /** Send a file in pieces, then run a command with it as its `source`. */
  async upload(file, command, args) {
    const key = `${this.name}-${this.#count++}`;
    this.#isUploading = true;
    for (let start = 0; start < file.size && this.#isUploading; start += CHUNK) {
      this.set({ busy: { task: `Uploading ${file.name}`, done: start, total: file.size } });
      const chunk = await base64Of(file.slice(start, start + CHUNK));
      if (chunk === null) this.set({ error: { message: `Cannot read ${file.name}. Choose it again.` } });
      if (chunk === null || (await this.ask("upload", { key, chunk })).error) this.#isUploading = false;
    }
    const isWhole = this.#isUploading;
    this.#isUploading = false;
    if (isWhole) return this.run(command, { ...args, upload: { key, name: file.name } });
    return { ...(await this.ask("discard_upload", { key })), error: { cancelled: true } };
  }

  /** A message that has no answer. */
  tell(command) {
    this.#send({ command });
  }

  #send(message) {
    try {
      this.#model.send(message);
    } catch {
      this.#lose(); // Jupyter refuses to send on the comm of a kernel that has gone.
    }
  }

  /** Jupyter says that the kernel has come or gone, but not which. One that is there will answer. */
  #doubt = () => {
    this.#lose();
    this.tell("refresh");
  };

  #lose() {
    clearTimeout(this.#slow);
    clearTimeout(this.#silent);
    this.#pending.forEach((resolve) => resolve({ error: { cancelled: true } }));
    this.#pending.clear();
    this.set({ isLost: true, busy: null });
  }

  cancel() {
    this.#isUploading = false;
    for (const stream of this.#newest.values()) stream.args = null;
    this.tell("cancel");
  }

  async #drain(command, stream) {
    while (stream.args) {
      const { args } = stream;
      stream.args = null;
      await this.run(command, args);
    }
    stream.done = null;
  }

  #receive = ({ id, state, progress, ...reply }) => {
    if (progress || state) clearTimeout(this.#silent);
    if (progress) return this.set({ busy: progress });
    const resolve = this.#pending.get(id);
    this.#pending.delete(id);
    const isIdle = !this.#pending.size;
    if (isIdle) clearTimeout(this.#slow);
    const changes = { ...state };
    if (isIdle && this.state.busy && !this.#isUploading) changes.busy = null;
    if (state && this.state.isLost) changes.isLost = false;
    if (reply.error && !id) changes.error = reply.error;
    this.set(changes);
    resolve?.(reply);
  };
}

function base64Of(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => resolve(null);
    reader.readAsDataURL(blob);
  });
}
