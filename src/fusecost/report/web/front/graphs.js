// The ways to a graph. Each gives its `id`, `format` and `symbols`, and the `body` to send with a question about it.

const ONNX_START = 0x08, ARCHIVE_START = "PK", ARCHIVE_END_BYTES = 2 ** 13;

async function outlined(service, graph, signal) {
  const answer = await service.ask("v1/outline", { query: { graph_id: graph.id ?? "" }, body: graph.body, signal });
  return { ...graph, ...(await answer.json()) };
}

async function exampleGraph(service, name, signal) {
  const answer = await service.ask(`v1/examples/${encodeURIComponent(name)}`, { signal });
  return outlined(service, { body: await answer.blob() }, signal);
}

// An archive may hold pickles, so the service opens none. From the names at its two ends, it says what to do instead.
function refusedArchive(service, file, signal) {
  const body = new Blob([file.slice(0, ARCHIVE_END_BYTES), file.slice(-ARCHIVE_END_BYTES)]);
  return outlined(service, { body }, signal).catch((error) => {
    throw new Refusal(error.message.replace(/ FILE$/, () => ` ${file.name}`), error.status, error.type);
  });
}

async function fileGraph(service, file, signal) {
  const head = await file.slice(0, 2).arrayBuffer().catch(() => {
    throw new Refusal("it cannot be read; it may be a folder, or have been moved");
  });
  if (!file.size) throw new Refusal("the file is empty");
  if (new TextDecoder().decode(head) === ARCHIVE_START) return refusedArchive(service, file, signal);
  const needed = new Uint8Array(head)[0] === ONNX_START ? await withoutWeights(file) : file;
  if (needed.size > service.mostBytes) throw new Refusal(tooLarge(service.mostBytes));
  const body = new Blob([await needed.arrayBuffer()]); // a copy, as the file may change
  const graph = await outlined(service, { body, original: file, lacksWeights: needed !== file }, signal);
  await keepFile(graph.id, body, graph.lacksWeights);
  return graph;
}

// One that an address names: from this browser, or else from the service, for as long as that holds it.
async function addressedGraph(service, id, signal) {
  const graph = (await keptFile(id)) ?? { id, body: new Blob(), lacksWeights: true };
  return outlined(service, graph, signal);
}
