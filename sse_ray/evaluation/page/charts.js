// Plotly reads its labels as markup, so no label here comes from a user.
const COLOURS = { none: "#8a93a0", kg: "#2f7fe0", template: "#d98410", both: "#17a078", untrained: "#a97c5d", sft: "#a66bea", grpo: "#e5484d", ppo: "#d75fb0", best: "#1ba5c4" };
const SYMBOLS = { untrained: "x-thin", sft: "diamond", grpo: "circle", ppo: "hexagon", best: "star", none: "square", kg: "triangle-up", template: "triangle-down", both: "square" };
const ON_WHITE = { ink: "#1b2430", paper: "#fff", rule: "#d5dbe4" };
const STEP = { title: "Step", exact: ",d", isCount: true };
const charts = [];

// The toolbar stays off, since it has a button that uploads the chart to Plotly.
const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true };

let plotlyLoaded;

// Reading the library takes longer than all the rest, so it waits until the questions are on the screen.
async function loadPlotly() {
  await new Promise(requestAnimationFrame);
  document.head.append(make("script", { textContent: await unpack("plotly") }));
}

// An axis is {title, exact, isShare, isCount}, where `exact` formats its values on hover.
function layoutOf({ x, y, traces, layout }, { ink, paper, rule }) {
  const axis = ({ title, exact, isShare, isCount }, values) => ({
    title: { text: title, standoff: 8 }, hoverformat: exact, tickformat: isShare ? "~%" : "", automargin: true, gridcolor: rule, zeroline: false,
    rangemode: isShare && !values.some(Boolean) ? "nonnegative" : "normal",
    ...(isCount && Math.max(...values) - Math.min(...values) < 6 && { dtick: 1 }),
  });
  return {
    xaxis: axis(x, traces.flatMap((trace) => [trace.x[0], trace.x.at(-1)])),
    yaxis: axis(y, traces.flatMap((trace) => [trace.y[0], trace.y.at(-1)])),
    font: { color: ink, family: "system-ui, sans-serif" }, paper_bgcolor: paper, plot_bgcolor: paper,
    margin: { t: 10, r: 16, b: 10, l: 10 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified", hoverlabel: { namelength: -1 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must still scroll the page.
    ...layout,
  };
}

async function draw(chart) {
  await plotlyLoaded;
  await new Promise(setTimeout); // Each chart is a task of its own, so that the page answers meanwhile.
  const style = getComputedStyle(document.body);
  const theme = Object.fromEntries(Object.keys(ON_WHITE).map((name) => [name, style.getPropertyValue(`--${name}`)]));
  await Plotly.react(chart.plot, chart.traces, layoutOf(chart, theme), CONFIG);
}

async function downloadSvg(chart) {
  await plotlyLoaded;
  const layout = { ...layoutOf(chart, ON_WHITE), title: { text: chart.title, x: 0.01, y: 0.97 }, margin: { t: 100, r: 20, b: 20, l: 20 } };
  const address = await Plotly.toImage({ data: chart.traces, layout }, { format: "svg", width: 720, height: 460 });
  download(chart.title, "svg", [decodeURIComponent(address.slice(address.indexOf(",") + 1))]);
}

function addChart(place, title, x, y, all, layout) {
  const traces = all.filter((trace) => trace.x.length);
  if (!traces.length) return;
  const chart = { title, x, y, traces, layout, plot: make("div", { className: "plot" }) };
  const points = traces.flatMap((trace) => trace.x.map((value, at) => [trace.name, value, trace.y[at]]));
  const button = (format, onclick) => make("button", { onclick, ariaLabel: `${title} as ${format}` }, format);
  const buttons = [button("SVG", () => downloadSvg(chart)), button("CSV", () => downloadCsv(title, [["Series", x.title, y.title || "Policy"], ...points]))];
  $(place).append(make("figure", {}, make("figcaption", {}, make("span", {}, title), ...buttons), chart.plot));
  charts.push(chart);
  draw(chart);
}

function line(name, colour, points, symbol = "circle") {
  const [x, y] = [0, 1].map((at) => points.map((point) => point[at]));
  return { name, x, y, mode: points.length > 60 ? "lines" : "lines+markers", line: { color: colour, width: 1.6 }, marker: { symbol, size: symbol === "circle" ? 5 : 10 } };
}

// Policies often share a spot. So a legend names them, their marks are hollow, and hovering lists all that are near.
function chartCost(title, cost, exact) {
  const shown = policies.filter((policy) => run.rows[policy].questions), means = (policy) => run.rows[policy].per_question;
  const most = Math.max(...shown.map((policy) => means(policy)[cost]));
  const isNear = (one, other) => Math.abs(one.correct - other.correct) <= 0.02 && Math.abs(one[cost] - other[cost]) <= 0.02 * most;
  const describe = (policy) => `${titleOf(policy)}: ${percent(means(policy).correct)}, ${exact(means(policy)[cost])} ${cost}`;
  const traces = shown.map((policy) => ({
    name: titleOf(policy), x: [means(policy)[cost]], y: [means(policy).correct], mode: "markers", cliponaxis: false,
    marker: { symbol: `${SYMBOLS[policy]}-open`, size: 12, color: COLOURS[policy], line: { width: 2 } },
    hoverinfo: "text", text: shown.filter((other) => isNear(means(policy), means(other))).map(describe).join("<br>"),
  }));
  addChart("result-charts", `Correct against ${cost}`, { title }, { title: "Correct", isShare: true }, traces, { hovermode: "closest" });
}

function chartFirstActions(questions) {
  const choosers = policies.filter((policy) => !run.actions.includes(policy)).reverse();
  const firsts = choosers.map((policy) => questions.map(({ played }) => played[policy]?.actions[0]).filter(Boolean));
  const traces = run.actions.map((action) => ({
    type: "bar", orientation: "h", name: action, marker: { color: COLOURS[action] }, y: choosers.map(titleOf),
    x: firsts.map((actions) => actions.filter((first) => first === action).length / (actions.length || 1)),
  }));
  const share = { title: "Share of questions", exact: ".1%", isShare: true };
  addChart("result-charts", "The action chosen in the first round", share, { title: "" }, traces, { barmode: "stack", hovermode: "y unified" });
}

function chartTraining() {
  const over = (stage, key) => run.metrics.filter((row) => row.stage === stage && row[key] != null).map((row) => [row.step, row[key]]);
  const add = (title, y, traces) => addChart("curves", title, STEP, { exact: ".4f", ...y }, traces);
  const share = (title) => ({ title, exact: ".1%", isShare: true });
  const sftSteps = run.metrics.filter((row) => row.stage === "sft").length, validated = over("validation", "reward");
  add("SFT: loss", { title: "Cross-entropy" }, [line("SFT", COLOURS.sft, over("sft", "loss"))]);
  add("Reward, from SFT through GRPO", { title: "Reward" }, [
    line("GRPO, training batch", COLOURS.none, over("grpo", "reward")),
    line("SFT, validation", COLOURS.sft, validated.filter(([step]) => step <= sftSteps), "diamond"),
    line("GRPO, validation", COLOURS.grpo, validated.filter(([step]) => step > sftSteps), "diamond"),
  ]);
  add("GRPO: mix of actions", share("Mean probability"), run.actions.map((action) => line(action, COLOURS[action], over("grpo", `share_${action}`))));
  add("GRPO: KL from the SFT policy", { title: "KL" }, [line("GRPO", COLOURS.grpo, over("grpo", "kl"))]);
  add("GRPO: entropy", { title: "Entropy" }, [line("GRPO", COLOURS.grpo, over("grpo", "entropy"))]);
  add("GRPO: clipped terms", share("Share of terms"), [line("GRPO", COLOURS.grpo, over("grpo", "clipped"))]);
  if (!$("curves").childElementCount) $("training").querySelector("p").textContent = "This run has no training steps.";
}

function chartGrowth() {
  const count = (title) => ({ title, exact: ",d", isCount: true });
  const points = (at) => (run.growth.length ? [[0, 0], ...run.growth.map((row) => [row[0], row[at]])] : []);
  addChart("growth", "Growth of the templates", count("Training questions"), count("Count"),
    [line("Templates", COLOURS.template, points(1)), line("Fields edited", COLOURS.none, points(2))]);
}

function showCharts(questions) {
  plotlyLoaded = loadPlotly();
  chartCost("Retrievals a question", "retrievals", (mean) => fixed(mean, 2));
  if (usesTokens) chartCost("Tokens a question", "tokens", whole);
  if (questions.length) chartFirstActions(questions);
  chartTraining();
  chartGrowth();
  matchMedia("(prefers-color-scheme: dark)").onchange = () => charts.forEach(draw);
}
