// The conclusion, the table of policies, what made the run, and its templates.
function showConclusion() {
  const [headline, ...figures] = run.conclusion;
  document.title = `${run.name} · sse-ray report`;
  $("name").textContent = `sse-ray run ${run.name} · ${run.graph}, ${run.setting}`;
  $("headline").textContent = headline;
  $("conclusion").textContent = figures.join(" ");
  $("caveats").append(...run.caveats.map((line) => make("li", {}, line)));
  $("notice").textContent = run.notice;
}

function showTable() {
  const rows = Object.values(run.rows).filter((row) => row.questions), baseline = run.rows[run.baseline];
  const interval = ({ difference }) => (difference?.margin == null ? null : [-1, 1].map((side) => difference.mean + side * difference.margin));
  const columns = [
    { title: "Policy", value: (row) => row.name },
    { title: "Reward", value: (row) => row.per_question.reward, text: decimal },
    { title: "Difference", value: (row) => row.difference?.mean, text: signed },
    { title: "95% interval", value: interval, text: (ends) => ends.map(signed).join(" to ") },
    { title: "p", value: (row) => row.difference?.p, text: (p) => (p < 0.001 ? "<0.001" : fixed(p, 3)) },
    { title: "Correct", value: (row) => row.per_question.correct, text: percent },
    rows.some((row) => row.metrics.without_predicted) &&
      { title: "Without predicted", value: (row) => row.per_question.correct_without_predicted, text: percent },
    rows.some((row) => row.metrics.single) &&
      { title: "Both right", value: (row) => row.metrics.single && row.metrics.single.both_cor / 100, text: percent },
    { title: "Retrievals", value: (row) => row.per_question.retrievals, text: (mean) => fixed(mean, 2) },
    { title: "Rounds", value: (row) => row.per_question.rounds, text: (mean) => fixed(mean, 2) },
    usesTokens && { title: "Tokens", value: (row) => row.per_question.tokens, text: whole },
    rows.some((row) => row.questions !== baseline.questions) && { title: "Questions", value: (row) => row.questions, text: whole },
  ].filter(Boolean);
  $("table-caption").textContent = `Means over ${whole(baseline.questions)} questions. ` +
    `Difference is in reward, against the best fixed action (${run.baseline}).${run.rows.grpo ? " GRPO is the trained policy." : ""}`;
  $("table").append(...tableRows(columns, rows, run.rows.grpo));

  const ends = ["low", "high"].map((end, at) => ({ title: `95% interval, ${end}`, value: (row) => interval(row)?.[at] }));
  const exported = columns.flatMap((column) => (column.value === interval ? ends : [column]));
  $("table-csv").onclick = () =>
    downloadCsv("results", [exported.map(({ title }) => title), ...rows.map((row) => exported.map(({ value }) => value(row)))]);
}

function showRun() {
  const settings = Object.fromEntries(Object.entries(run.settings).filter(([, value]) => value !== null)
    .map(([key, value]) => [key, [value].flat().join(", ").replace(/(^|, )\.\//g, "$1")]));
  const models = new Set(["llm", "llm.manager", "llm.dev", "llm.critic"].map((key) => settings[`${key}.model`]).filter(Boolean));
  const steps = (stage) => whole(run.metrics.filter((row) => row.stage === stage).length);
  const sizes = run.sizes && `: ${whole(run.sizes.train)} for training, ${whole(run.sizes.validation)} for validation, ${whole(run.sizes.held_out)} held out`;
  const source = "questions" in run.settings ? settings.questions ?? "Drawn from the graph" : "Source not recorded";
  $("facts").append(...terms([
    ["Proxy model", settings["proxy.model"]],
    ["Training", `${steps("sft")} steps of SFT, then ${steps("grpo")} of GRPO`],
    ["Seed", settings.seed],
    ["Graph", `${run.graph}, ${run.setting}`],
    ["Questions", source + (sizes ?? "")],
    ["Roles", run.roles === "graph" ? "graph (rules, with no language model)" : [run.roles, ...models].join(", ")],
    ["Matching encoder", run.matching_encoder],
    ["sse-ray version", run.version ?? "not recorded (0.2.0 or earlier)"],
  ]));
  $("settings").append(...terms(Object.entries(settings).filter(([key]) => run.roles === "llm" || !key.startsWith("llm."))));
}

function defineReward() {
  const { function: own, outcome, source_price, round_price } = run.reward;
  const outcomeIs = outcome === "pair" ? "1 if this question and the other of its pair are both right, and otherwise 0" : "Correct";
  $("reward-term").textContent = own
    ? `What training maximises. This run's comes from its own function, ${own.split("@")[0]}, so its parts are not known here.`
    : `What training maximises: 0.8 × outcome + 0.2 × support − price. The outcome is ${outcomeIs}. Support is the share of ` +
      `the answer's steps that retrieved evidence backs. The price is ${source_price} a retrieval and ${round_price} a round.`;
}

function showTemplates() {
  const field = (name, ...text) => make("p", {}, make("strong", {}, `${name.replaceAll("_", " ")}: `), ...text);
  $("template-count").textContent = `The ${whole(run.templates.length)} templates, with their edits`;
  $("templates").append(...run.templates.map(({ id, fields, edits }) => make("details", {},
    make("summary", {}, `${id}. ${fields.task_type} `, edits.length && make("span", { className: "soft" }, "edited")),
    ...Object.entries(fields).map(([name, text]) => field(name, text)),
    ...edits.map(([name, before, after]) => field(`edit of ${name}`, make("del", {}, before), " ", make("ins", {}, after))))));
}

showConclusion();
showTable();
showRun();
defineReward();
showTemplates();
