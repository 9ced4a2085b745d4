// Draws ops inside the boxes of their groups, laid out by dagre: first each group's ops, and then the groups.

const OP_HEIGHT = 38, BOX_PADDING = 14, BOX_TITLE = 22, CHARACTER = 6.7;

function laidOut(sizes, edges, spacing) {
  const graph = new dagre.graphlib.Graph().setGraph(spacing);
  sizes.forEach((size, key) => graph.setNode(String(key), size));
  for (const [from, to] of edges) graph.setEdge(String(from), String(to), {});
  dagre.layout(graph);
  return graph;
}

function curve(points) {
  const steps = points.slice(1).map(({ x, y }, at) => {
    const before = points[at], middle = (before.y + y) / 2;
    return `C${before.x},${middle} ${x},${middle} ${x},${y}`;
  });
  return `M${points[0].x},${points[0].y}${steps.join("")}`;
}

const arrow = (points, kind) => svg("path", { class: `edge ${kind}`, d: curve(points), "marker-end": "url(#head)" });
const bends = (graph, from, to) => graph.edge(String(from), String(to)).points.slice(1, -1);

const shortShape = (op) => op.results[0]?.replace(/^\w+/, (dtype) => dtype.replace("float", "f").replace("int", "i")).replaceAll(", ", "×") ?? "";
const opLabel = (op) => `${opName(op.op)}  ${shortShape(op)}`;
const opLines = (op) => [shortened(op.name, 30), shortened(opLabel(op), 40)];

function arrangeBox(box) {
  const sizes = new Map(box.ops.map((op) => {
    const [name, detail] = opLines(op);
    return [op.id, { width: 20 + CHARACTER * Math.max(name.length * 1.08, detail.length * 0.98), height: OP_HEIGHT }];
  }));
  const edges = box.ops.flatMap((op) => op.from.filter((from) => sizes.has(from)).map((from) => [from, op.id]));
  const inside = laidOut(sizes, edges, { nodesep: 12, ranksep: 18, edgesep: 8 });
  const width = Math.max(inside.graph().width, CHARACTER * box.title.length) + 2 * BOX_PADDING;
  return { ...box, sizes, edges, inside, width, height: inside.graph().height + BOX_TITLE + BOX_PADDING };
}

// On the bottom right corner of an op.
function markBadge(mark, right, bottom) {
  const width = 10 + 0.9 * CHARACTER * mark.length, left = right + 8 - width;
  return svg("g", { class: "mark" }, svg("rect", { x: left, y: bottom - 5, width, height: 13, rx: 6.5 }), svg("text", { x: left + width / 2, y: bottom + 5 }, mark));
}

function drawBox(box) {
  const [left, top] = [box.x - box.inside.graph().width / 2, box.y - box.height / 2 + BOX_TITLE + 4];
  const moved = ({ x, y }) => ({ x: x + left, y: y + top });
  box.port = (id, side) => moved({ x: box.sizes.get(id).x, y: box.sizes.get(id).y + (side * OP_HEIGHT) / 2 });
  const ops = box.ops.map((op) => {
    const { x, y } = moved(box.sizes.get(op.id)), { width } = box.sizes.get(op.id), [name, detail] = opLines(op);
    return svg("g", { class: `op ${op.kind ?? ""}`, "data-id": op.id },
      svg("title", {}, [op.name, op.op, ...op.results].join("\n")),
      svg("rect", { x: x - width / 2, y: y - OP_HEIGHT / 2, width, height: OP_HEIGHT, rx: 5 }),
      svg("text", { x, y: y - 3 }, name),
      svg("text", { x, y: y + 12, class: "detail" }, detail),
      op.mark && markBadge(op.mark, x + width / 2, y + OP_HEIGHT / 2));
  });
  const edges = box.edges.map(([from, to]) =>
    arrow([box.port(from, 1), ...bends(box.inside, from, to).slice(1, -1).map(moved), box.port(to, -1)], "inner"));
  const corner = { x: box.x - box.width / 2, y: box.y - box.height / 2 };
  return {
    frame: svg("g", { class: `box ${box.kind}`, "data-key": box.key }, svg("rect", { ...corner, width: box.width, height: box.height, rx: 9 })),
    contents: svg("g", { class: `contents ${box.kind}`, "data-key": box.key }, svg("text", { x: corner.x + BOX_PADDING, y: corner.y + 16, class: "title" }, box.title), edges, ops),
  };
}

// From an op to the bottom (side 1) or top (-1) of its box: along the margin, if other ops are in the way.
function wayOut(box, id, side, towards) {
  const port = box.port(id, side), rim = box.y + (side * box.height) / 2, own = box.sizes.get(id);
  const isBlocked = [...box.sizes.values()].some((other) => side * (other.y - own.y) > 0 && Math.abs(other.x - own.x) < other.width / 2 + 4);
  const x = isBlocked ? box.x + (towards.x < box.x ? -1 : 1) * (box.width / 2 - BOX_PADDING / 2) : port.x;
  return [port, ...(isBlocked ? [{ x, y: port.y + side * 16 }] : []), { x, y: rim }];
}

// A box has a key, a title, a kind and ops. A link is [box, op, box, op, kind], in the direction of the data.
function drawGraph(givenBoxes, links) {
  const boxes = new Map(givenBoxes.map((box) => [box.key, arrangeBox(box)]));
  const outer = laidOut(boxes, links.map(([from, , to]) => [from, to]), { nodesep: 26, ranksep: 30, edgesep: 14, marginx: 16, marginy: 16 });
  const drawn = [...boxes.values()].map(drawBox);
  const edges = links.map(([from, source, to, target, kind]) => {
    const [above, below] = [boxes.get(from), boxes.get(to)];
    const middle = bends(outer, from, to);
    return arrow([...wayOut(above, source, 1, middle[0] ?? below), ...middle, ...wayOut(below, target, -1, middle.at(-1) ?? above).reverse()], kind);
  });
  const head = svg("marker", { id: "head", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0,0L8,4L0,8z" }));
  const { width, height } = outer.graph();
  return svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width, height }, head,
    drawn.map((box) => box.frame), edges, drawn.map((box) => box.contents)); // so that no edge crosses a word
}
