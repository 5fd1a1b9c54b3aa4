// One question, opened: its gold, each policy's reward, and its tree, which holds every action tried in each round.
const SOURCES = { none: 0, kg: 1, template: 1, both: 2 };
const STAGES = { untrained: "Before training", grpo: "After training" };
const SHOWN_NAMES = 12;
const actionsText = (actions) => actions.join(" → ") || "no round";

let unpacked = {};

// Only the last block of trees is kept, since all of a large run's would fill the memory.
async function treeOf({ id, block }) {
  if (block === undefined) return null;
  if (unpacked.block !== block) unpacked = { block, content: unpack(`trees-${block}`).then(JSON.parse) };
  const { trees, rewards } = await unpacked.content;
  return { ...trees.find((tree) => tree.id === id), rewards: Object.hasOwn(rewards, id) ? rewards[id] : [] };
}

// Every way from a node to an end, as lists of actions, in the order of the tree's rewards.
function pathsFrom(tree, node) {
  return tree.nodes[node].branches.flatMap(({ action, child }) => (child === null ? [[]] : pathsFrom(tree, child)).map((rest) => [action, ...rest]));
}

// The steps that `actions` take. There are fewer steps than actions if later rounds were played live, and not stored.
function follow(tree, actions) {
  const steps = [];
  for (const action of actions) {
    const node = steps.length ? steps.at(-1).branch.child : 0, branch = tree.nodes[node]?.branches.find((one) => one.action === action);
    if (!branch) break;
    steps.push({ node, branch });
  }
  return steps;
}

// The last branch of a policy's play, if the tree holds it.
const endOf = (tree, { actions }) => follow(tree, actions)[actions.length - 1]?.branch;
const answerOf = (tree, branch) => tree.answer_lists?.[branch.answer_list] ?? branch.answers;

// The built-in reward's three terms. Support is what the other two leave, so the parts are exact for any run.
function partsOf({ actions, reward, correct }) {
  const price = actions.reduce((sum, action) => sum + run.reward.source_price * SOURCES[action] + run.reward.round_price, 0);
  const outcome = 0.8 * (run.reward.outcome === "pair" ? reward + price > 0.5 : correct);
  return { outcome, support: reward + price - outcome, price };
}

function nameList(names, total = names.length) {
  const list = make("span", {}, names.slice(0, SHOWN_NAMES).join("; ") || "(empty)");
  if (total > names.length) list.append(`, and ${whole(total - names.length)} more that this run did not store`);
  if (names.length > SHOWN_NAMES) list.append(" ", make("button", { onclick: () => list.replaceChildren(names.join("; ")) }, `Show all ${whole(names.length)}`));
  return list;
}

function answerFacts(tree, question, shown) {
  const facts = [[tree.cardinality === "one" ? "Gold (one is enough)" : "Gold", tree.gold ? nameList(tree.gold) : "not stored in this run"]];
  for (const policy of shown.filter((name) => question.played[name])) {
    const played = question.played[policy], end = endOf(tree, played), answer = make("span", {});
    if (end) answer.append(nameList(answerOf(tree, end), end.answer_count), " ", make("span", { className: "soft" }, scoresText(tree, end)), ...mistakesOf(tree, end));
    else answer.append(played.actions.length ? "not stored, since its later rounds were played live" : "(empty): the question ended before its first round");
    facts.push([`Answer of ${titleOf(policy)}`, answer]);
  }
  return make("dl", {}, ...terms(facts));
}

// Scoring also knows aliases and the page does not, so these are given only where the names alone explain the scores.
function mistakesOf(tree, branch) {
  const answer = answerOf(tree, branch), [precision, recall] = branch.reward_scores, [gold, given] = [new Set(tree.gold), new Set(answer)];
  const missed = [...gold].filter((name) => !given.has(name)), extra = answer.filter((name) => !gold.has(name)), found = gold.size - missed.length;
  const agrees = Math.abs(found / answer.length - precision) < TIE && Math.abs(found / gold.size - recall) < TIE;
  if (tree.cardinality === "one" || !found || !agrees) return [];
  return [["Missed", missed], ["Not in the gold", extra]].filter(([, names]) => names.length)
    .map(([title, names]) => make("div", {}, make("strong", { className: "wrong" }, `${title}: `), nameList(names)));
}

function scoresText(tree, { reward_scores: [precision, recall], answer_count }) {
  if (tree.cardinality === "one") return answer_count > 1 ? "(only the first counts)" : "";
  return `(precision ${percent(precision)}, recall ${percent(recall)})`;
}

function rewardTable({ played }, marked) {
  const part = (title, value) => !run.reward.function && { title, value: (policy) => value(partsOf(played[policy])), text: signed };
  const columns = [
    { title: "Policy", value: titleOf },
    { title: "Actions", value: (policy) => played[policy].actions, text: actionsText },
    { title: "Correct", value: (policy) => played[policy].correct, text: percent },
    { title: "Reward", value: (policy) => played[policy].reward, text: decimal },
    part("0.8 × outcome", ({ outcome }) => outcome),
    part("0.2 × support", ({ support }) => support),
    part("Price", ({ price }) => -price),
    usesTokens && { title: "Tokens", value: (policy) => played[policy].tokens, text: whole },
  ].filter(Boolean);
  return make("div", { className: "scrolls", tabIndex: 0 }, make("table", {}, ...tableRows(columns, policies.filter((policy) => played[policy]), marked)));
}

// The best reward of the paths that begin with `taken`.
function rewardText(tree, taken, branch) {
  const rewards = pathsFrom(tree, 0).flatMap((path, at) => (taken.every((action, round) => path[round] === action) ? tree.rewards[at] ?? [] : []));
  if (rewards.length) return `${branch.child === null ? "" : "up to "}${decimal(Math.max(...rewards))}`;
  return branch.flaw === "does not parse" ? "reply did not parse" : "no reward";
}

// The round that follows the actions `before`, with a card for each action. The policy's own way is opened.
function roundView(tree, question, policy, node, before) {
  const round = before.length, { state, branches } = tree.nodes[node], below = make("div", {});
  const playHere = (name) => question.played[name] && follow(tree, question.played[name].actions)[round]?.node === node ? question.played[name] : null;
  const cards = branches.map((branch, at) => {
    const taken = [...before, branch.action], next = branch.child !== null && make("button", { className: "next", ariaPressed: false }, "Next round");
    if (next) next.onclick = () => {
      for (const card of cards) card.querySelector(".next")?.setAttribute("aria-pressed", card.contains(next));
      below.replaceChildren(roundView(tree, question, policy, branch.child, taken));
    };
    const stages = Object.entries(STAGES).flatMap(([name, title]) => {
      const played = playHere(name), probability = played?.probabilities[round]?.[at];
      const words = [probability != null && percent(probability), played?.actions[round] === branch.action && "chosen"].filter(Boolean);
      return words.length ? make("div", {}, `${title}: `, make("strong", {}, words.join(", "))) : [];
    });
    return make("div", { className: playHere(policy)?.actions[round] === branch.action ? "branch chosen" : "branch" },
      make("h4", {}, branch.action, make("span", {}, rewardText(tree, taken, branch))),
      ...stages,
      branch.evidence.length ? make("ul", {}, ...branch.evidence.map((text) => make("li", {}, text))) : make("p", { className: "soft" }, "No evidence"),
      make("p", {}, "Answer: ", nameList(answerOf(tree, branch), branch.answer_count)),
      make("p", {}, `Critic: ${branch.feedback || (branch.accepted ? "accepted" : "not accepted")}`), next);
  });
  const read = Object.entries(state).filter(([, text]) => text).map(([name, text]) => `${name.replace("_", " ")}: ${text}`);
  cards.find((card) => card.matches(".chosen"))?.querySelector(".next")?.click();
  return make("div", {},
    make("h3", {}, `Round ${round + 1}${round ? `, after ${actionsText(before)}` : ""}`),
    make("p", { className: "soft state" }, `What the policy reads · ${read.join(" · ")}`),
    make("div", { className: "branches" }, ...cards), below);
}

async function questionView(question, policy, rival) {
  const tree = await treeOf(question), hasRounds = tree?.nodes.length;
  return make("div", {},
    tree && answerFacts(tree, question, [...new Set([policy, rival])]),
    rewardTable(question, policy),
    hasRounds && make("p", { className: "soft" }, `Each card is an action that was tried, with the reward that it leads to and a sample of its evidence. The choice of ${titleOf(policy)} is shaded.`),
    hasRounds && roundView(tree, question, policy, 0, []));
}
