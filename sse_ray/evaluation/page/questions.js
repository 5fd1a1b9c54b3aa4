// The list of held-out questions. All are filtered, and one page of them is drawn.
const PAGE_SIZE = 15;
const GRADES = { right: "Right", partly: "Partly right", wrong: "Wrong" };

function gradeOf({ correct }) {
  if (correct > 1 - TIE) return "right";
  return correct > 0 ? "partly" : "wrong";
}

// Each takes the play of the chosen policy, and that of the one it is compared with.
const FILTERS = {
  all: ["All", () => true],
  ...Object.fromEntries(Object.entries(GRADES).map(([grade, title]) => [grade, [title, (own) => own && gradeOf(own) === grade]])),
  actions: ["Policies differ in actions", (own, other) => own && other && `${own.actions}` !== `${other.actions}`],
  more: ["Policies differ: more correct", (own, other) => own?.correct > other?.correct + TIE],
  less: ["Policies differ: less correct", (own, other) => own?.correct < other?.correct - TIE],
};

async function readQuestions() {
  const stored = JSON.parse(await unpack("questions-data"));
  const byId = new Map(stored.questions.map(([id, text, block]) => [id, { id, text, block, played: {} }]));
  for (const [policy, rows] of Object.entries(stored.played)) {
    for (const [id, actions, reward, correct, tokens, probabilities] of rows) {
      if (!byId.has(id)) byId.set(id, { id, text: `Question ${id}`, played: {} });
      byId.get(id).played[policy] = { actions, reward, correct, tokens, probabilities };
    }
  }
  return [...byId.values()];
}

function questionRow(question, policy, rival) {
  const { played } = question, own = played[policy];
  const grade = own ? make("strong", { className: gradeOf(own) }, GRADES[gradeOf(own)]) : "Left out, since a call or its partner failed";
  const choices = [...new Set([...Object.keys(STAGES), policy, rival])].filter((name) => played[name])
    .map((name) => ` · ${STAGES[name] ?? titleOf(name)}: ${actionsText(played[name].actions)}`);
  const figures = own && `${gradeOf(own) === "partly" ? ` (${percent(own.correct)})` : ""} · Reward ${decimal(own.reward)}`;
  const row = make("details", { className: "question" }, make("summary", {}, question.text, make("span", { className: "soft" }, grade, figures, ...choices)));
  row.addEventListener("toggle", async () => row.append(await questionView(question, policy, rival)), { once: true });
  return row;
}

async function downloadQuestions(questions, policy) {
  const fields = ["actions", "correct", "reward"];
  const rows = [["Id", "Question", "Gold", `${titleOf(policy)} answer`, ...policies.flatMap((name) => fields.map((field) => `${titleOf(name)} ${field}`))]];
  for (const question of questions) {
    const { id, text, played } = question, tree = await treeOf(question), end = tree && played[policy] && endOf(tree, played[policy]);
    const answer = end && answerOf(tree, end), more = end?.answer_count > answer?.length ? `; and ${end.answer_count - answer.length} more` : "";
    const figures = policies.flatMap((name) => [played[name]?.actions.join(" "), played[name]?.correct, played[name]?.reward]);
    rows.push([id, text, tree?.gold?.join("; "), answer && answer.join("; ") + more, ...figures]);
  }
  downloadCsv("questions", rows);
}

function showQuestions(questions) {
  let matching = [], start = 0;

  function turnTo(first) {
    start = first;
    const page = matching.slice(start, start + PAGE_SIZE);
    $("list").replaceChildren(...page.map((question) => questionRow(question, $("policy").value, $("rival").value)));
    $("count").textContent = page.length ? `${whole(start + 1)} to ${whole(start + page.length)} of ${whole(matching.length)} questions` : "No question matches";
    $("previous").disabled = !start;
    $("next").disabled = start + PAGE_SIZE >= matching.length;
  }

  function filter() {
    const words = $("search").value.trim().toLowerCase(), policy = $("policy").value, rival = $("rival").value;
    const found = questions.filter(({ id, text }) => text.toLowerCase().includes(words) || id.toLowerCase() === words);
    for (const option of $("show").options) {
      const [title, test] = FILTERS[option.value], passed = found.filter(({ played }) => test(played[policy], played[rival]));
      option.textContent = `${title} (${whole(passed.length)})`;
      if (option.selected) matching = passed;
    }
    turnTo(0);
  }

  for (const id of ["policy", "rival"]) $(id).append(...policies.map((policy) => new Option(titleOf(policy), policy)));
  $("policy").value = run.rows.grpo ? "grpo" : "best";
  $("rival").value = run.baseline;
  $("show").append(...Object.keys(FILTERS).map((name) => new Option("", name)));
  $("filters").oninput = filter;
  $("previous").onclick = () => turnTo(start - PAGE_SIZE);
  $("next").onclick = () => turnTo(start + PAGE_SIZE);
  $("questions-csv").onclick = () => downloadQuestions(matching, $("policy").value);
  filter();
}

async function showWhatIsNotHeld(questions) {
  const tree = questions.length && (await treeOf(questions[0])), chosen = questions.find(({ played }) => played.grpo?.actions.length);
  $("not-held").textContent = [
    !run.sizes && "This run's trees have been moved or deleted, so its questions are listed by id, without their words, gold or rounds.",
    tree && !tree.gold && "Release 0.2.0 or an earlier one made these trees. They do not hold the gold, or more than five names of an answer.",
    chosen && !chosen.played.grpo.probabilities.length && "An earlier release wrote these results. They hold the Proxy's choices, but not its probabilities for each question.",
  ].filter(Boolean).join(" ");
}

const heldOut = await readQuestions();
showQuestions(heldOut);
showCharts(heldOut);
await showWhatIsNotHeld(heldOut);
