// The menu that saves a plan. The service writes each form as the command line does.

const SAVED_FORMS = {
  json: { label: "The plan as JSON", suffix: "plan.json" },
  page: { label: "This page, as one file", suffix: "plan.html" },
  dot: { label: "Graphviz", suffix: "plan.dot" },
  "model-explorer": { label: "Model Explorer", suffix: "layers.json" },
  onnx: { label: "ONNX, with groups as functions", suffix: "fused.onnx" },
};
const DOWNLOAD_MS = 60_000; // for the browser to start on a file before it is let go

function download(blob, name) {
  const address = URL.createObjectURL(blob);
  html("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), DOWNLOAD_MS);
}

// A browser reads a file only as it writes the download, and tells the page nothing if that fails.
async function checkUnchanged(file) {
  const cause = `${file.name} has changed or moved since it was opened, and its weights are needed; open it again`;
  const end = await file.slice(-1).arrayBuffer().catch(() => null);
  if (!end?.byteLength) throw new Refusal(cause);
}

// Returns what its user should be told.
async function save(service, form, { graph, query, title }) {
  const needsWeights = form === "onnx" && graph.lacksWeights;
  if (needsWeights && !graph.original) throw new Refusal("the page keeps no weights; open the file again, and then save it");
  const answer = await service.ask("v1/view", { query: { ...query, form }, body: graph.body });
  const content = await answer.blob();
  if (needsWeights) await checkUnchanged(graph.original);
  const stem = title.replace(/\.[^.]*$/, "").replace(/[^\p{L}\p{N}._-]+/gu, "_").slice(0, 100) || "graph";
  const name = `${stem}.${SAVED_FORMS[form].suffix}`;
  download(needsWeights ? await withWeightsOf(graph.original, content) : content, name);
  const notes = decodeURIComponent(answer.headers.get("Fusecost-Notes") ?? "");
  return notes && `Saved ${name}. ${notes}`;
}

class SaveMenu {
  constructor(onsave) {
    const choose = (form) => {
      this.close();
      onsave(form);
    };
    this.buttons = Object.fromEntries(Object.entries(SAVED_FORMS).map(([form, { label }]) => [form, html("button", { onclick: () => choose(form) }, label)]));
    this.summary = html("summary", {}, "Save");
    this.element = html("details", { class: "save", hidden: "", onkeydown: (event) => event.key === "Escape" && this.close() },
      this.summary, html("div", {}, Object.values(this.buttons)));
    // Apart from the page's status, which the next plan would overwrite.
    this.outcome = html("p", { class: "notice saved", role: "alert", hidden: "" });
    addEventListener("pointerdown", (event) => {
      if (!this.element.contains(event.target)) this.element.open = false;
    });
  }

  close() {
    this.element.open = false;
    this.summary.focus();
  }

  tell(text) {
    refill(this.outcome, text, " ", html("button", { class: "link", onclick: () => this.tell("") }, "Dismiss")).hidden = !text;
  }

  // Without a graph there is nothing to save.
  offer(graph) {
    this.element.hidden = !graph;
    if (!graph) this.element.open = false;
    this.buttons.onnx.hidden = graph?.format !== "onnx";
  }
}
