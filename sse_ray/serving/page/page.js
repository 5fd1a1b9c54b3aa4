// Names and model text reach the page only as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const DRAWN = 12;
const BADGES = { inferred: "inferred", model: "unsupported" };
let key = "", asking = null, shown = null;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const number = (count) => count.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const relation = (edge) => edge.subtype || edge.relation;
const pathText = (path) => path.map((edge) => `${edge.head} —${relation(edge)}→ ${edge.tail}`).join("; ");
const cite = (id) => `[${id}]`;
const sources = (path) => path.flatMap((edge) => Object.entries(edge.attributes).map((pair) => pair.join(": "))).join(", ");

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  $("key-form").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", part; !(part = await reader.read()).done; ) {
    const blocks = (pending + part.value).split("\n\n");
    pending = blocks.pop();
    for (const [name, data] of blocks.map((block) => block.split("\n"))) {
      yield [name.slice("event: ".length), JSON.parse(data.slice("data: ".length))];
    }
  }
}

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

function chip(label, question) {
  const button = html("button", { type: "button" }, label);
  button.onclick = () => ask(($("question").value = question));
  return button;
}

async function load() {
  try {
    const about = await (await request("v1/about")).json();
    $("about").textContent = `Graph ${about.graph} · ${about.roles} roles · policy: ${about.policy}`;
    $("examples").replaceChildren(...about.examples.map((text) => chip(text, text)));
    say("");
  } catch (error) {
    say(error.message, true);
  }
}

async function ask(question, offset = 0) {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  $("rounds").replaceChildren();
  $("result").hidden = $("read-as").hidden = true;
  say("Working…");
  try {
    const response = await request("v1/answer", { method: "POST", body: JSON.stringify({ question, offset, stream: true }), signal });
    for await (const [name, data] of events(response)) {
      if (name === "error") throw new Error(data.error.message);
      if (name === "answer") return showAnswer(data, question);
      showRound(data);
    }
    throw new Error("the connection closed before the answer came");
  } catch (error) {
    if (!signal.aborted) say(`No answer: ${error.message}`, true);
  }
}

function showRound(round) {
  const chances = Object.entries(round.probabilities ?? {}).map(([action, chance]) =>
    html("div", { class: "chance" }, action, html("progress", { value: chance, "aria-label": action }), percent(chance)));
  const title = html("strong", {}, `Round ${$("rounds").children.length + 1}: ${round.action}`);
  $("rounds").append(html("li", {}, title, ...chances, html("p", {}, `Retrieved: ${round.retrieved}`), html("p", {}, `Critic: ${round.feedback}`)));
}

function showAnswer(answer, question) {
  shown = answer;
  const status = answer.status.replace("_", " ");
  const value = answer.value === true ? "Yes. " : answer.value ? `The count is ${number(answer.value)}. ` : "";
  const last = answer.offset + answer.answers.length;
  $("read-as").replaceChildren("Read as: ", html("strong", {}, answer.read_as));
  $("read-as").hidden = !answer.read_as;
  say(`${status[0].toUpperCase()}${status.slice(1)}. ${value}${answer.reason}`);
  const instead = (each) => question.replace(answer.linked[0]?.mention, () => each.name);
  $("remarks").replaceChildren(...[
    ...answer.linked.map((link) => html("p", {}, `“${link.mention}” is the ${link.type} ${link.name} (${link.id}), by ${link.match}.`)),
    answer.truncated && html("p", { class: "warning" }, "This list was cut by the retrieval budget. There may be more answers."),
    answer.candidates.length && html("p", {}, `Did you mean: ${answer.candidates.map((each) => `${each.name} (${each.type}, ${each.id})`).join("; ")}`),
    answer.similar.length && html("p", { class: "chips" }, "Closely named, and left out:", ...answer.similar.map((each) => chip(`${each.name} (${each.edges})`, instead(each)))),
    answer.suggestions.length && html("p", { class: "chips", id: "suggestions" }, "You could ask:", ...answer.suggestions.map((text) => chip(text, text))),
    answer.predicted.length && html("p", { class: "path" }, `A confidence assumes that the graph lacks ${percent(answer.predicted[0].assumed_missing)} of true edges.`),
    ...answer.notes.map((note) => html("p", { class: "path" }, note)),
  ].filter(Boolean));
  const part = answer.answers.length < answer.total ? `${answer.offset ? `${number(answer.offset + 1)} to ` : ""}${number(last)} of ` : "";
  $("count").textContent = `${part}${number(answer.total)} answer${answer.total === 1 ? "" : "s"}`;
  $("answers").start = answer.offset + 1;
  $("more").hidden = !answer.truncated || last >= answer.total;
  $("more").onclick = () => ask(question, last);
  $("filter").value = "";
  $("answers").replaceChildren(...answer.answers.map(listItem));
  $("literature").hidden = !answer.passages.length;
  $("passages").replaceChildren(...answer.passages.map(({ id, title, text }) =>
    html("li", {}, html("strong", {}, `${cite(id)} ${title}`), html("p", { class: "path" }, text))));
  const beyond = answer.predicted.filter((item) => !answer.answers.some(({ id }) => id === item.id));
  $("predicted").replaceChildren(...beyond.map(listItem));
  $("beyond").hidden = !beyond.length;
  draw(answer.answers.filter((item) => item.paths.length));
  $("found").hidden = !answer.answers.length;
  $("result").hidden = false;
}

function listItem(item) {
  return html("li", {},
    html("strong", {}, item.name),
    BADGES[item.support] && html("span", { class: `badge ${item.support}` }, BADGES[item.support] + (item.confidence ? `, confidence ${percent(item.confidence)}` : "")),
    ...item.paths.map((path) => html("p", { class: "path", title: sources(path) }, pathText(path))),
    item.path_count > item.paths.length && html("p", { class: "path" }, `${item.paths.length} of ${number(item.path_count)} paths`),
    item.passages.length && html("p", { class: "path" }, `Named in ${item.passages.map(cite).join(", ")}`));
}

// A path's edges keep the graph's own direction, so its nodes are found by stepping back from the answer.
function nodesOf(item, path) {
  const nodes = [{ id: item.id, name: item.name }];
  for (const edge of path.toReversed()) {
    const forward = edge.tail_id === nodes[0].id && edge.tail === nodes[0].name;
    nodes.unshift(forward ? { id: edge.head_id, name: edge.head } : { id: edge.tail_id, name: edge.tail });
  }
  return nodes;
}

function draw(items) {
  const paths = items.slice(0, DRAWN).flatMap((item) => item.paths.slice(0, 2).map((path) => ({ item, path, nodes: nodesOf(item, path) })));
  $("drawing").closest("figure").hidden = !paths.length;
  if (!paths.length) return;
  const depth = Math.max(...paths.map(({ nodes }) => nodes.length));
  const columns = Array.from({ length: depth }, () => new Map()), labels = columns.map(() => new Set());
  for (const { path, nodes } of paths) {
    nodes.forEach((node, at) => columns[depth - nodes.length + at].set(node.id, node));
    path.forEach((edge, at) => labels[depth - nodes.length + at].add(relation(edge)));
  }
  const [width, row, top, gap] = [960, 28, 30, 110], box = Math.min(300, (width - 20 - gap * (depth - 1)) / depth);
  const height = row * Math.max(...columns.map((column) => column.size));
  const left = (column) => 10 + (column * (width - 20 - box)) / (depth - 1);
  const middle = (column, id) => top + (height * ([...columns[column].keys()].indexOf(id) + 0.5)) / columns[column].size;
  const lines = paths.flatMap(({ item, nodes }) => nodes.slice(1).map((node, at) => {
    const column = depth - nodes.length + at, [x1, x2] = [left(column) + box, left(column + 1)];
    const [y1, y2] = [middle(column, nodes[at].id), middle(column + 1, node.id)];
    return svg("path", { class: item.support, d: `M${x1},${y1} C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}` });
  }));
  const fits = Math.floor((box - 12) / 7.2);
  const boxes = columns.flatMap((column, at) => [...column.values()].map(({ id, name }) =>
    svg("g", { transform: `translate(${left(at)},${middle(at, id)})` }, svg("title", {}, name),
      svg("rect", { y: -11, width: box, height: 22, rx: 5 }), svg("text", { x: 7 }, name.length > fits ? `${name.slice(0, fits - 1)}…` : name))));
  const headings = labels.slice(0, -1).map((names, at) => svg("text", { class: "relation", x: (left(at) + box + left(at + 1)) / 2, y: 16 }, [...names].join(" / ")));
  $("drawing").setAttribute("viewBox", `0 0 ${width} ${top + height + 8}`);
  $("drawing").replaceChildren(...lines, ...boxes, ...headings);
  const inferred = paths.some(({ item }) => item.support === "inferred") ? " Dashed paths are inferred: they follow other relations than those asked about." : "";
  $("caption").textContent = `Evidence paths${items.length > DRAWN ? ` for the first ${DRAWN} of ${items.length} answers` : ""}.${inferred}`;
}

function download() {
  // A spreadsheet runs a cell that begins like a formula, unless an apostrophe marks it as text.
  const cell = (value) => `"${String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const rows = shown.answers.map((item) => [item.name, item.id, item.support, [...item.paths.map(pathText), ...item.passages.map(cite)].join(" | "),
    item.paths.map(sources).filter(Boolean).join(" | "), shown.truncated]);
  const text = [["name", "id", "support", "evidence", "sources", "list_truncated"], ...rows].map((each) => each.map(cell).join(",")).join("\r\n");
  const link = html("a", { download: "answers.csv", href: URL.createObjectURL(new Blob(["\ufeff", text, "\r\n"], { type: "text/csv" })) });
  link.click();
  URL.revokeObjectURL(link.href);
}

$("ask").onsubmit = (event) => { event.preventDefault(); ask($("question").value); };
$("key-form").onsubmit = (event) => { event.preventDefault(); key = $("key").value.trim(); load(); };
$("download").onclick = download;
$("filter").oninput = () => {
  for (const item of $("answers").children) item.hidden = !item.textContent.toLowerCase().includes($("filter").value.toLowerCase());
};
load();
