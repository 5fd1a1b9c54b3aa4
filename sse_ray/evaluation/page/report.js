// Questions, names and model text reach the page only as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const COLOURS = ["#6b7280", "#1559b7", "#b45f06", "#0f7b5f"];
const DRAWN = new Set(["svg", "line", "text", "polyline", "circle"]);

function make(tag, attributes, ...children) {
  const node = DRAWN.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

function axis(values, from, to) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low < 1e-9) [low, high] = [low, high + 1];
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const ticks = Array.from({ length: Math.round((high - low) / step) + 1 }, (_, at) => +(low + at * step).toPrecision(6));
  return { ticks, place: (value) => from + ((to - from) * (value - low)) / (high - low) };
}

// A series is {name, colour, points: [[x, y]]}. One with a label is drawn as a named dot.
function chart(title, across, all, height = 170) {
  const series = all.filter((each) => each.points.length), points = series.flatMap((each) => each.points);
  if (!points.length) return "";
  const x = axis(points.map(([value]) => value), 46, 386), y = axis(points.map(([, value]) => value), height - 32, 10);
  const taken = [], spots = points.map(([a, b]) => [x.place(a), y.place(b)]);
  const marks = series.flatMap(({ colour, points, label }) => {
    const placed = points.map(([a, b]) => [x.place(a), y.place(b)]);
    const dots = placed.length > 60 ? [] : placed.map(([cx, cy]) => make("circle", { cx, cy, r: label ? 4 : 2, fill: colour }));
    if (!label) return [make("polyline", { points: placed.join(" "), fill: "none", stroke: colour, "stroke-width": 1.6 }), ...dots];
    const [[left, from]] = placed, away = from > height / 2 ? -13 : 13, anchor = left > 300 ? "end" : "start";
    const shift = anchor === "end" ? -26 : 26;
    let top = from + away;
    const isUnder = ([a, b]) => Math.abs(a - left - 2.6 * shift) < 50 && Math.abs(b - top) < 10;
    while (spots.some(isUnder) || taken.some(([a, b]) => Math.abs(a - left) < 130 && Math.abs(b - top) < 13)) top += away;
    taken.push([left, top]);
    return [...dots, make("line", { x1: left, y1: from, x2: left + shift * 0.9, y2: top, stroke: colour, "stroke-width": 0.6 }),
      make("text", { x: left + shift, y: top + 4, fill: colour, "text-anchor": anchor }, label)];
  });
  const legend = series.filter((each) => each.name).map(({ name, colour }) => make("span", { style: `color:${colour}` }, `● ${name}`));
  return make("figure", {}, make("figcaption", {}, title, ...legend), make("svg", { viewBox: `0 0 400 ${height}`, role: "img", "aria-label": title },
    ...y.ticks.flatMap((tick) => [make("line", { class: "rule", x1: 46, x2: 386, y1: y.place(tick), y2: y.place(tick) }),
      make("text", { class: "tick", x: 41, y: y.place(tick) + 4, "text-anchor": "end" }, `${tick}`)]),
    ...x.ticks.map((tick) => make("text", { class: "tick", x: x.place(tick), y: height - 18, "text-anchor": "middle" }, `${tick}`)),
    make("text", { class: "tick", x: 216, y: height - 3, "text-anchor": "middle" }, across), ...marks));
}

function showResults() {
  const cells = (tag, values) => values.map((value) => make(tag, {}, value));
  const paired = data.table.some((row) => row.metrics.single);
  const columns = {
    "Policy": (row) => row.name,
    "Reward": (row) => row.per_question.reward.toFixed(4),
    "± 95%": (row) => row.value?.margin?.toFixed(3),
    "Correct": (row) => row.per_question.correct.toFixed(3),
    ...(data.table.some((row) => row.metrics.without_predicted) && { "Correct without predicted": (row) => row.per_question.correct_without_predicted.toFixed(3) }),
    ...(paired && { "Both_cor": (row) => row.metrics.single?.both_cor.toFixed(1) }),
    "Retrievals": (row) => row.per_question.retrievals.toFixed(2),
    "Rounds": (row) => row.per_question.rounds.toFixed(2),
  };
  $("table").append(make("tr", {}, ...cells("th", Object.keys(columns))),
    ...data.table.map((row) => make("tr", { class: row.policy }, ...cells("td", Object.values(columns).map((cell) => cell(row))))));
  $("takeaway").textContent = data.takeaway.join(" ");
  const cost = data.table.some((row) => row.per_question.tokens) ? "tokens" : "retrievals";
  const dots = data.table.map(({ name, policy, per_question }) =>
    ({ label: name, colour: COLOURS[data.actions.includes(policy) ? 0 : policy === "best" ? 3 : 1], points: [[per_question[cost], per_question.correct]] }));
  $("frontier").append(chart("Correctness against cost", `${cost} a question`, dots.toSorted((a, b) => b.points[0][0] - a.points[0][0]), 230));
}

function showTraining() {
  const over = (stage, key, colour = 1, name = "") =>
    ({ name, colour: COLOURS[colour], points: data.metrics.filter((row) => row.stage === stage && key in row).map((row) => [row.step, row[key]]) });
  $("training").hidden = !data.metrics.length;
  $("curves").append(
    chart("SFT loss", "step", [over("sft", "loss")]),
    chart("Reward", "step", [over("grpo", "reward", 1, "expected on the batch"), over("validation", "reward", 3, "validation")]),
    chart("KL to the SFT policy", "step", [over("grpo", "kl")]),
    chart("Entropy", "step", [over("grpo", "entropy")]),
    chart("Share of clipped terms", "step", [over("grpo", "clipped")]),
    chart("Action mix", "step", data.actions.map((action, at) => over("grpo", `share_${action}`, at, action))));
}

function showNode(node, round) {
  const below = make("div", {}), { untrained, grpo } = node.chances, percent = (value) => `${(100 * value).toFixed(1)}%`;
  const cards = node.branches.map((branch, at) => {
    const open = branch.next && make("button", { "aria-pressed": false }, "Next round");
    if (open) open.onclick = () => {
      for (const card of cards) card.querySelector("button")?.setAttribute("aria-pressed", card.contains(open));
      below.replaceChildren(showNode(branch.next, round + 1));
    };
    const more = branch.answer_count - branch.answers.length;
    return make("div", { class: `branch ${grpo && grpo[at] === Math.max(...grpo) ? "chosen" : ""}`, style: `border-top-color:${COLOURS[data.actions.indexOf(branch.action)]}` },
      make("h3", {}, branch.action, make("span", {}, branch.reward === null ? "reply did not parse" : `${branch.next ? "up to " : ""}${branch.reward.toFixed(3)}`)),
      grpo && make("p", {}, "Proxy: ", make("strong", {}, percent(grpo[at])), untrained && make("span", { class: "soft" }, ` (untrained ${percent(untrained[at])})`)),
      branch.evidence.length ? make("ul", {}, ...branch.evidence.map((line) => make("li", {}, line))) : make("p", { class: "soft" }, "No evidence"),
      make("p", {}, `Answer: ${branch.answers.join("; ") || "none"}${more ? `, and ${more} more` : ""}`),
      make("p", {}, `Critic: ${branch.feedback}`), open);
  });
  const state = Object.entries(node.state).filter(([, text]) => text).map(([name, text]) => `${name.replace("_", " ")}: ${text}`).join(" · ");
  const view = make("div", {}, make("p", { class: "state" }, make("strong", {}, `Round ${round} `), make("span", { class: "soft" }, state)), make("div", { class: "branches" }, ...cards), below);
  view.querySelector(".chosen button")?.click();
  return view;
}

function showTrees() {
  $("viewer").hidden = !data.trees.length;
  $("question").append(...data.trees.map((tree) => make("option", {}, tree.question.slice(0, 200))));
  $("question").onchange = () => $("tree").replaceChildren(showNode(data.trees[$("question").selectedIndex].root, 1));
  if (data.trees.length) $("question").onchange();
}

function showMemory() {
  const line = (at, colour, name) => ({ name, colour: COLOURS[colour], points: [[0, 0], ...data.growth.map((row) => [row[0], row[at]])] });
  $("growth").append(chart("Growth", "training questions", [line(1, 1, "templates"), line(2, 2, "fields edited")]));
  $("templates").append(...data.templates.map(({ id, task_type, fields, history }) => {
    const edits = history.filter((change) => change.kind === "edit");
    return make("details", {}, make("summary", {}, `${id}. ${task_type} `, make("span", { class: "soft" }, `${edits.length} fields edited`)),
      ...Object.entries(fields).map(([name, text]) => make("p", {}, make("strong", {}, `${name.replaceAll("_", " ")}: `), text)),
      ...edits.map((edit) => make("p", { class: "soft" }, `${edit.field}, after “${edit.question}” (${edit.comment}): `, make("del", {}, edit.before), " ", make("ins", {}, edit.after))));
  }));
}

const { setting, graph, roles, matching_encoder } = data.about;
$("name").textContent = `Run ${data.name}`;
$("about").textContent = `${data.table[0].questions} held-out questions · setting: ${setting} · graph: ${graph} · roles: ${roles} · matching encoder: ${matching_encoder}`;
$("notice").textContent = data.notice;
showResults();
showTraining();
showTrees();
showMemory();
