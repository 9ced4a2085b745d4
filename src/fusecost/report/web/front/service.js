// Asks the service, and says what went wrong in the words of the page.

const tooLarge = (mostBytes) =>
  `it is larger than this service takes: ${bytes(mostBytes)}, not counting an ONNX model's weights. The command line plans a file of any size`;

class Refusal extends Error {
  constructor(message, status, type) {
    super(message);
    Object.assign(this, { status, type });
  }
}

class Service {
  constructor(mostBytes, onToken) {
    this.mostBytes = mostBytes;
    this.tokenField = html("input", { type: "password", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
    this.tokenForm = form({ hidden: "" }, onToken, this.tokenField, " ", html("button", {}, "Use"));
    try {
      this.tokenField.value = sessionStorage.token ?? "";
      this.tokenField.addEventListener("input", () => (sessionStorage.token = this.tokenField.value));
    } catch {
      // Where the browser stores nothing, a reload asks again.
    }
  }

  async ask(route, { query = {}, body, signal } = {}) {
    const token = this.tokenField.value.trim();
    if (/[^ -~\xa0-\xff]/.test(token)) throw this.tokenRefusal();
    const request = { method: body ? "POST" : "GET", headers: token ? { Authorization: `Bearer ${token}` } : {}, body, signal };
    const answer = await fetch(`${route}?${new URLSearchParams(query)}`, request).catch(() => {
      throw new Refusal("the service does not answer; check that it is still running");
    });
    if (answer.ok) return answer;
    if (answer.status === 401) throw this.tokenRefusal();
    const problem = await answer.json().catch(() => ({})); // a proxy's is not JSON
    throw new Refusal(this.cause(answer.status, problem), answer.status, problem.type);
  }

  tokenRefusal() {
    this.tokenForm.hidden = false;
    const cause = this.tokenField.value ? "the service does not accept this token" : "this service needs its token";
    return new Refusal(`${cause}; enter it in the Token field above`, 401);
  }

  cause(status, { type, detail }) {
    if (type === "urn:fusecost:foreign-host") return "the service does not accept this page's address; whoever runs it can allow that name";
    if (type === "urn:fusecost:out-of-time") return `${detail}; the command line has no such limit`;
    if (status === 413) return "it is larger than this service takes. The command line plans a file of any size";
    return detail || `the service answered with status ${status}`;
  }
}
