// The service's front page: takes a graph, asks for its plan, and shows that.
//
// A `subject` is what its user chose: an `example`, or a `file` by name, with a way to `load` it. Choosing one takes
// effect at once, and each new question ends the one before. So no late answer can be shown under a newer choice.

const SIZE_PREFIX = "size."; // of a field of the address

class FrontPage {
  constructor({ examples, most_bytes, has_store }, parent) {
    this.hasStore = has_store;
    this.examples = examples;
    this.service = new Service(most_bytes, () => this.update());
    this.sizes = new Sizes(() => this.sizesChanged());
    this.saveMenu = new SaveMenu((form) => this.save(form));
    this.status = html("span", { class: "status", role: "status" });
    this.result = html("div", { class: "result", tabindex: -1 });
    this.picker = html("input", { type: "file", hidden: "", onchange: () => this.openPicked() });
    this.exampleChoice = html("select", { "aria-label": "Example", onchange: () => this.openExample(this.exampleChoice.value) },
      html("option", { value: "", disabled: "", selected: "" }, "Examples"),
      Object.entries(examples).map(([name, label]) => html("option", { value: name }, label)));
    this.modelChoice = html("select", { "aria-label": "Model", onchange: () => this.update() }, html("option", { value: "" }, "Default model"));
    fill(parent, { ondragover: (event) => event.preventDefault(), ondrop: (event) => this.openDropped(event) }, [
      html("div", { class: "front" },
        html("b", {}, "fusecost"), html("button", { onclick: () => this.picker.click() }, "Open a file"), this.picker,
        this.exampleChoice, this.modelChoice, this.service.tokenForm, this.saveMenu.element, this.status,
        has_store && html("a", { href: "#" }, "Models"), html("a", { href: "docs" }, "API")),
      this.sizes.element, this.saveMenu.outcome, this.result]);
    addEventListener("hashchange", () => this.followAddress());
  }

  openPicked() {
    const [file] = this.picker.files;
    this.picker.value = ""; // so that the same file can be picked again
    this.openFile(file);
  }

  openDropped(event) {
    event.preventDefault();
    this.openFile(event.dataTransfer.files[0]);
  }

  openFile(file) {
    if (!file) return;
    // It may be the one that the address names, which is known only once it is read.
    const awaited = this.subject?.id ? { id: this.subject.id, address: readAddress() } : null;
    this.open({ file: file.name, awaited, load: (signal) => fileGraph(this.service, file, signal) }, { isStep: true });
  }

  openExample(example) {
    this.open(this.exampleSubject(example), { isStep: true });
  }

  exampleSubject(example) {
    return { example, load: (signal) => exampleGraph(this.service, example, signal) };
  }

  followAddress() {
    const address = readAddress();
    const { example, file = "", graph: id, model = "" } = address;
    const addressed = id && { file, id, load: (signal) => addressedGraph(this.service, id, signal) };
    this.offerModel(model);
    this.modelChoice.value = model;
    this.open(example ? this.exampleSubject(example) : addressed, { address });
  }

  open(subject, { address = {}, isStep = false }) {
    this.subject = subject && { ...subject, address };
    this.exampleChoice.value = Object.hasOwn(this.examples, subject?.example) ? subject.example : "";
    this.sizes.reset();
    this.saveMenu.tell("");
    this.clear();
    if (isStep) writeAddress({ example: subject.example, model: this.modelChoice.value }, { isStep });
    this.update();
  }

  offerModel(name) {
    if (![...this.modelChoice.options].some((option) => option.value === name)) this.modelChoice.append(html("option", { value: name }, name));
  }

  get title() {
    return this.subject.file || this.examples[this.subject.example] || "the graph";
  }

  // Enter in a field both changes it and submits it. Only after a failure are the same sizes worth asking again.
  sizesChanged() {
    const isAnswered = this.page || this.isBusy;
    if (!isAnswered || JSON.stringify(this.sizes.texts) !== this.askedSizes) this.update();
  }

  update() {
    this.answered = this.ask();
  }

  async ask() {
    this.question?.abort();
    this.question = new AbortController();
    const { signal } = this.question;
    this.askedSizes = JSON.stringify(this.sizes.texts);
    this.setBusy(true);
    try {
      if (!this.subject) this.showWelcome();
      await this.listModels(signal);
      if (this.subject) await this.plan(signal);
      else if (this.hasStore) await this.showHistory(signal);
    } catch (error) {
      if (!signal.aborted) this.showFailure(error);
    }
    if (!signal.aborted) this.setBusy(false);
  }

  async listModels(signal) {
    if (this.hasModels) return;
    const answer = await this.service.ask("v1/models", { signal });
    for (const { name } of (await answer.json()).models) this.offerModel(name);
    this.hasModels = true;
  }

  async load(subject, signal) {
    const graph = await subject.load(signal);
    signal.throwIfAborted();
    const address = graph.id === subject.awaited?.id ? subject.awaited.address : subject.address;
    const sizes = Object.entries(address).filter(([key]) => key.startsWith(SIZE_PREFIX));
    this.sizes.reset(graph.symbols, Object.fromEntries(sizes.map(([key, text]) => [key.slice(SIZE_PREFIX.length), text])));
    const { kernel, node, name, search } = address;
    Object.assign(subject, { graph, id: subject.example ? undefined : graph.id, place: { kernel, node, name, search } });
    this.sizes.fields.get(this.sizes.missing[0])?.focus();
  }

  async plan(signal) {
    const { subject } = this;
    signal.throwIfAborted();
    if (!subject.graph) await this.load(subject, signal);
    this.askedSizes = JSON.stringify(this.sizes.texts); // loading may have filled them in
    if (this.sizes.missing.length) return this.askForSizes();
    const { graph, file = "" } = subject;
    const query = { graph_id: graph.id, file, model: this.modelChoice.value, dims: JSON.stringify(this.sizes.dims) };
    const view = await (await this.service.ask("v1/view", { query, body: graph.body, signal })).json();
    signal.throwIfAborted();
    this.showView(view, { graph, query, title: file || subject.example || "" });
  }

  showView(view, shown) {
    const place = this.page?.placeByNode ?? this.subject.place;
    const unknown = Object.keys(this.sizes.texts).filter((name) => !Object.hasOwn(view.dims, name));
    this.shown = shown;
    this.saveMenu.offer(shown.graph);
    this.sizes.addGuessed(view.guessed_dims);
    this.recordQuestion();
    this.page = new PlanPage(view, this.result);
    this.page.open(place);
    this.report(unknown.length ? `The graph has no size called ${unknown.join(" or ")}, so that has no effect.` : "", "worse");
  }

  recordQuestion(place = {}) {
    const { example, file, id } = this.subject;
    const sizes = Object.entries(this.sizes.texts).map(([name, text]) => [SIZE_PREFIX + name, text]);
    writeAddress({ example, file, graph: id, model: this.modelChoice.value, ...Object.fromEntries(sizes), ...place });
  }

  // It saves the plan that was last asked for, so it waits while an older one is still shown.
  async save(form) {
    const { subject } = this;
    this.saveMenu.tell("");
    try {
      while (this.isBusy) await this.answered;
      if (subject !== this.subject) throw new Refusal("another graph was opened before this one was planned");
      if (!this.page) throw new Refusal("there is no plan for what was last asked");
      this.report("Saving…");
      this.saveMenu.tell(await save(this.service, form, this.shown));
    } catch (error) {
      this.saveMenu.tell(`Not saved: ${error.message}.`);
    }
    if (this.status.textContent === "Saving…") this.report("");
  }

  get isBusy() {
    return this.result.getAttribute("aria-busy") === "true";
  }

  setBusy(isBusy) {
    this.result.setAttribute("aria-busy", isBusy);
    if (isBusy) this.report(this.subject ? `Planning ${this.title}…` : "");
  }

  report(text, kind = "") {
    refill(this.status, text).className = `status ${text && kind}`;
  }

  // Puts words in the place of any plan.
  clear(...content) {
    this.page = null;
    this.saveMenu.offer(null);
    document.title = "fusecost";
    refillKeepingFocus(this.result, content.length > 0 && html("div", { class: "welcome" }, content));
  }

  // The same, while the graph stays: its next plan opens where this one was.
  setPlanAside(...content) {
    if (this.page) this.subject.place = this.page.placeByNode;
    if (this.subject?.graph) this.recordQuestion(this.subject.place);
    this.report("");
    this.clear(...content);
  }

  showWelcome() {
    this.clear(
      html("h1", {}, "Drop a graph here"),
      html("p", {}, "Graph JSON, ONNX, HLO, StableHLO, a GE dump or a MindSpore composite. Or start from an example:"),
      Object.entries(this.examples).map(([name, label]) => html("button", { onclick: () => this.openExample(name) }, label)));
  }

  async showHistory(signal) {
    const shown = await this.service.ask("v1/history", { signal }).then((answer) => answer.json()).then(historyView,
      (error) => html("p", { class: "history worse", role: "alert" }, `The models' history cannot be shown: ${error.message}.`));
    signal.throwIfAborted();
    this.result.append(shown);
  }

  askForSizes() {
    this.setPlanAside(
      html("h1", {}, `${this.title} needs its sizes`),
      html("p", {}, `Under Sizes above, fill in ${this.sizes.missing.join(", ")}. Each takes a number such as 8, or a range such as 1..64.`));
  }

  showFailure(error) {
    const isGone = error.type === "urn:fusecost:unknown-graph";
    const cause = isGone ? "neither this browser nor the service holds it now. Open that file to see what this address shows" : error.message;
    this.setPlanAside(
      html("h1", {}, this.subject ? `No plan for ${this.title}` : "The service cannot be used yet"),
      html("p", { class: "worse", role: "alert" }, capitalised(cause)));
    if (error.status === 401) this.service.tokenField.focus();
  }
}

function showFront(view, parent) {
  new FrontPage(view, parent).followAddress();
}
