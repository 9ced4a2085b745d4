// The service's front page: takes a graph, asks for its plan, and shows that.

function showFront({ examples }, parent) {
  const result = html("div", { class: "result" }), status = html("span", { class: "status", role: "status" });
  let graph = null, latest = 0; // the bytes of the graph, and the number of the newest question

  async function ask(route, body) {
    const headers = token.value ? { Authorization: `Bearer ${token.value}` } : {};
    const answer = await fetch(route, { method: body ? "POST" : "GET", body, headers });
    token.hidden &&= answer.status !== 401;
    if (!answer.ok) throw new Error((await answer.json()).detail);
    return answer;
  }

  function dimensions() {
    return Object.fromEntries(dims.value.split(/[\s,]+/).filter(Boolean).map((pair) => {
      const [, name, size] = pair.match(/^(.+)=(\d+)$/) ?? [];
      if (!name) throw new Error(`expected NAME=SIZE, not ${pair}`);
      return [name, Number(size)];
    }));
  }

  async function attempt(job) {
    const mine = ++latest, report = (text, kind) => mine === latest && fill(refill(status, text), { class: `status ${kind}` }, []);
    try {
      report("Working…", "");
      await job(() => mine === latest);
      report("", "");
    } catch (error) {
      report(error.message, "worse");
    }
  }

  const plan = (load) => attempt(async (isWanted) => {
    if (models.length === 1) {
      const served = await (await ask("v1/models")).json();
      fill(models, {}, served.models.map(({ name }) => html("option", { value: name }, name)));
    }
    graph = load ? await load() : graph;
    if (!graph) return;
    const question = new URLSearchParams({ model: models.value, dims: JSON.stringify(dimensions()) });
    const view = await (await ask(`v1/view?${question}`, graph)).json();
    if (isWanted()) showPlan(view, refill(result));
  });

  const openFile = (file) => file && plan(() => ((choice.value = ""), file.arrayBuffer()));
  const openExample = (name) => name && plan(async () => (await ask(`v1/examples/${(choice.value = name)}`)).arrayBuffer());
  const picker = html("input", { type: "file", hidden: "", onchange: () => (openFile(picker.files[0]), (picker.value = "")) });
  const choice = html("select", { "aria-label": "Example", onchange: () => openExample(choice.value) },
    html("option", { value: "" }, "Examples"), Object.entries(examples).map(([name, label]) => html("option", { value: name }, label)));
  const models = html("select", { "aria-label": "Model", onchange: () => plan() }, html("option", { value: "" }, "Default model"));
  const dims = html("input", { placeholder: "Sizes: batch=8", "aria-label": "Sizes", onchange: () => plan() });
  const token = html("input", { type: "password", placeholder: "Token", hidden: "", onchange: () => plan() });

  fill(result, {}, [html("div", { class: "welcome" },
    html("h1", {}, "Drop a graph here"),
    html("p", {}, "Graph JSON, ONNX, HLO, StableHLO, a GE dump or a MindSpore composite. Or start from an example:"),
    Object.entries(examples).map(([name, label]) => html("button", { onclick: () => openExample(name) }, label)))]);
  fill(parent, { ondragover: (event) => event.preventDefault(), ondrop: (event) => (event.preventDefault(), openFile(event.dataTransfer.files[0])) }, [
    html("div", { class: "front" }, html("b", {}, "fusecost"), html("button", { onclick: () => picker.click() }, "Open a file"),
      picker, choice, models, dims, token, status, html("a", { href: "docs" }, "API")), result]);
  plan();
}
