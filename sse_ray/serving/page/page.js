// The page's state is its address: `q` is the question, and `filter` narrows the answers.
import { KeyRefused, fetchAnswer, request } from "./api.js";
import { completeNames } from "./completion.js";
import { $, button, counted, html, number, percent, sum } from "./dom.js";
import { draw } from "./drawing.js";
import { downloadCsv, linked, matching, pathElement } from "./evidence.js";
import { Listing, lacksPaths } from "./listing.js";

const FIRST_ROWS = 20, MORE_ROWS = 200;
const STATUSES = { answered: "Answered.", inferred: "Inferred, not recorded.", not_found: "Not found.", ambiguous: "Ambiguous.", declined: "Declined." };
const BADGES = { inferred: "inferred", model: "unsupported", passage: "from a passage" };
const ACTIONS = { none: "retrieved nothing (none)", kg: "searched the graph (kg)", template: "read a template", both: "searched the graph and read a template (both)" };
const VERDICTS = { accepted: "accepted it", incomplete: "wanted more evidence", wrong: "judged it wrong" };
let about = null, asking = null, listing = null, rows = {}, expanded = new Set();

const inAddress = (name) => new URLSearchParams(location.search).get(name) ?? "";
const filterText = () => $("filter").value.trim();
const chip = (label, question) => button(label, () => go(question));
const chips = (id, label, buttons) => buttons.length && html("p", { class: "chips", id }, label, ...buttons);

function go(question) {
  history[question === inAddress("q") ? "replaceState" : "pushState"]({ wasAskedHere: true }, "", `?${new URLSearchParams({ q: question })}`);
  scrollTo(0, 0);
  followAddress();
}

function say(text, { isFailure = false, isWorking = false } = {}) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", isFailure);
  $("retry").hidden = !isFailure;
  $("stop").hidden = !isWorking;
}

function askForKey() {
  $("key-fault").textContent = sessionStorage.getItem("key") === null ? "" : "That key is wrong. Check it and try again.";
  sessionStorage.removeItem("key");
  $("key-form").hidden = false;
  $("key").select();
  $("key").focus();
  say("");
}

async function followAddress() {
  asking?.abort();
  const { signal } = (asking = new AbortController()), question = inAddress("q").trim();
  [$("question").value, $("filter").value, listing] = [question, inAddress("filter"), null];
  document.title = question ? `${question} · sse-ray` : "sse-ray";
  $("result").hidden = $("read-as").hidden = $("method").hidden = true;
  for (const id of ["rounds", "notes"]) $(id).replaceChildren();
  say(question && "Working…", { isWorking: Boolean(question) });
  try {
    about ??= showAbout(await (await request("v1/about", { signal })).json());
    if (!question) return;
    // Another site can open this address, and must not be able to spend the service's money that way.
    if (about.roles !== "graph" && !history.state?.wasAskedHere) return say("Press Ask to put this question to the model.");
    const answer = await fetchAnswer({ question }, signal, showRound);
    [listing, rows, expanded] = [new Listing(answer, signal), { answers: FIRST_ROWS, predicted: FIRST_ROWS / 2 }, new Set()];
    showAnswer(answer);
    if (filterText()) applyFilter();
  } catch (error) {
    if (error instanceof KeyRefused) askForKey();
    else if (!signal.aborted) say(`No answer: ${error.message}`, { isFailure: true });
  }
}

function showAbout(service) {
  const entities = Object.entries(service.entities).map(([nouns, count]) => `${number(count)} ${nouns}`);
  $("holdings").textContent = `Its graph, ${service.graph}, holds ${new Intl.ListFormat("en-GB").format(entities)}, and these kinds of fact:`;
  $("relations").replaceChildren(...service.relations.map(([head, verb, tail]) => html("li", {}, `${head} `, html("em", {}, verb), ` ${tail}`)));
  $("examples").replaceChildren(...service.examples.map((text) => chip(text, text)));
  $("roles").textContent = service.roles === "graph" ? "Fixed rules read each question, and every answer comes from the graph."
    : "A language model helps to read and answer questions. What it adds from its own knowledge is marked “unsupported”.";
  $("policy").textContent = service.policy === "proxy" ? "A small trained model, the Proxy, makes that choice; the bars show how strongly it favoured each." : "Here that choice is fixed.";
  return service;
}

function showRound(round) {
  const chances = Object.entries((about.policy === "proxy" && round.probabilities) || {}).map(([action, chance]) =>
    html("div", { class: "chance" }, action, html("progress", { value: chance, "aria-label": action }), percent(chance)));
  const title = html("strong", {}, `Round ${$("rounds").children.length + 1}: ${ACTIONS[round.action]}`);
  const review = html("p", {}, `The Critic ${VERDICTS[round.verdict]}: “${round.feedback}”`);
  $("rounds").append(html("li", {}, title, ...chances, html("p", {}, `Held so far: ${round.retrieved}`), review));
  $("method").hidden = false;
}

function showAnswer(answer) {
  const value = answer.value === true ? "Yes." : answer.value !== null && `The count is ${number(answer.value)}.`;
  say(answer.reason.startsWith("Not recorded") ? answer.reason : `${value || STATUSES[answer.status]} ${answer.reason}`);
  $("read-as").replaceChildren("Read as: ", html("strong", {}, answer.read_as));
  $("read-as").hidden = !answer.read_as;
  $("remarks").replaceChildren(...remarksOn(answer).filter(Boolean));
  $("literature").hidden = !answer.passages.length;
  $("passages").replaceChildren(...answer.passages.map(({ id, title, text }) =>
    html("li", { tabindex: -1, "data-id": id }, html("strong", {}, "[", linked(id), `] ${title}`), html("p", { class: "small" }, text))));
  $("confidence").textContent = answer.predicted.length ? `A confidence is the chance that a guess is right, if the graph lacks ${percent(answer.predicted[0].assumed_missing)} of the true facts.` : "";
  const { calls, tokens, usd } = answer.usage, notes = answer.notes.filter((note) => about.notes.includes(note));
  if (calls) notes.push(`This answer took ${counted(calls, "model call")} and ${counted(tokens, "token")}${usd ? `, and cost $${usd.toFixed(4)}` : ""}.`);
  $("notes").replaceChildren(...notes.map((note) => html("p", {}, note)));
  showLists();
  $("result").hidden = false;
}

function remarksOn(answer) {
  const meaning = (link) => html("p", { class: "small" },
    link.mention.toLowerCase() === link.name.toLowerCase() ? "About" : `“${link.mention}” was taken to be`,
    ` the ${link.type} ${link.name}`, ...(link.id === link.name ? [] : [" (", linked(link.id), ")"]), ".");
  const candidate = ({ name, type, id }) => {
    const suggestionWith = (text) => answer.suggestions.filter((question) => question.includes(text)).sort((one, other) => one.length - other.length)[0];
    const hasNamesake = answer.candidates.some((other) => other.name === name && other.id !== id);
    const question = hasNamesake ? suggestionWith(` ${id}?`) ?? suggestionWith(`${type} ${name}`) ?? id : suggestionWith(name) ?? name;
    return chip(`${name} (${type}${hasNamesake ? `, ${id}` : ""})`, question);
  };
  const similar = ({ name, type }) => {
    const mention = answer.linked.find((link) => link.type === type)?.mention;
    return chip(name, answer.question.includes(mention) ? answer.question.replace(mention, () => name) : name);
  };
  return [
    ...answer.linked.map(meaning),
    ...answer.notes.filter((note) => !about.notes.includes(note)).map((note) => html("p", { class: "small warning" }, note)),
    chips("candidates", "Did you mean:", answer.candidates.map(candidate)),
    chips("suggestions", "You could ask:", answer.suggestions.map((text) => chip(text, text))),
    answer.similar.length && html("details", { class: "small" }, html("summary", {}, `${counted(answer.similar.length, "similar name")} left out`),
      chips("similar", "Ask instead about:", answer.similar.map(similar))),
  ];
}

function showLists() {
  const text = filterText(), answers = matching(listing.answers, text), predicted = matching(listing.predicted, text);
  const total = counted(listing.total, "answer");
  const isPart = !listing.hasMore && answers.length < listing.total;
  $("count").textContent = text ? `${number(answers.length)} of ${total} match` : isPart ? `${number(answers.length)} of ${total}` : total;
  $("found").hidden = !listing.answers.length;
  showList("answers", $("more"), answers, text || !listing.hasMore ? answers.length : listing.total);
  $("predicted-count").textContent = `Also predicted: ${text ? `${number(predicted.length)} of ` : ""}${number(listing.predicted.length)}`;
  $("beyond").hidden = !listing.predicted.length;
  showList("predicted", $("more-predicted"), predicted, predicted.length);
  $("coverage").textContent = coverage(Boolean(text));
  draw(answers);
}

// What the list, and with `hasSearched` the filter or the CSV, does not cover.
function coverage(hasSearched) {
  const { answers, total, isTruncated, hasMore } = listing;
  const held = sum(answers.map((item) => item.paths.length)), all = sum(answers.map((item) => item.path_count));
  return [
    isTruncated && !hasMore && "The search was cut short, so there may be more answers.",
    hasSearched && answers.length < total && `Only ${number(answers.length)} of the ${number(total)} answers were fetched.`,
    hasSearched && held < all && `The filter and the CSV cover ${number(held)} of their ${number(all)} paths. For the rest, ask a narrower question.`,
  ].filter(Boolean).join(" ");
}

function showList(id, more, matches, total) {
  $(id).replaceChildren(...matches.slice(0, rows[id]).map(listItem));
  const left = total - Math.min(rows[id], matches.length);
  more.hidden = left <= 0;
  more.textContent = left > MORE_ROWS ? `Show ${MORE_ROWS} more of the other ${number(left)}` : `Show the other ${number(left)}`;
  more.onclick = () => { rows[id] += MORE_ROWS; afterFetching(listing.fetchAnswers(rows.answers)); };
}

function listItem({ item, paths, isNarrowed }) {
  const shown = expanded.has(item) ? paths : paths.slice(0, item.pathsAtFirst), canExpand = shown.length < paths.length || (!isNarrowed && lacksPaths(item));
  const expand = () => { expanded.add(item); afterFetching(listing.fetchPaths([item])); };
  const cite = (id) => button(`[${id}]`, () => [...$("passages").children].find((passage) => passage.dataset.id === id)?.focus(), { class: "link" });
  return html("li", {},
    html("strong", {}, item.name),
    BADGES[item.support] && html("span", { class: `badge ${item.support}` }, BADGES[item.support] + (item.confidence ? `, confidence ${percent(item.confidence)}` : "")),
    ...shown.map(pathElement),
    shown.length < item.path_count && html("p", { class: "small" }, `${number(shown.length)} of ${number(item.path_count)} paths`,
      isNarrowed && `; the filter matches ${number(paths.length)}`, ". ", canExpand && !expanded.has(item) && button("Show the rest", expand, { class: "link" })),
    item.passages.length && html("p", { class: "small" }, "Named in", ...item.passages.flatMap((id) => [" ", cite(id)])));
}

// Shows the lists again once `fetching` is done. Returns false if it failed, or another question has been asked since.
async function afterFetching(fetching) {
  const own = listing;
  $("coverage").textContent = "Fetching the rest…";
  const fault = await fetching.then(() => null, (error) => error);
  if (own !== listing) return false;
  showLists();
  if (fault instanceof KeyRefused) askForKey();
  if (fault) $("coverage").prepend(`The rest could not be fetched: ${fault.message}. `);
  return !fault;
}

function applyFilter() {
  history.replaceState(history.state, "", `?${new URLSearchParams({ q: inAddress("q"), ...(filterText() && { filter: filterText() }) })}`);
  afterFetching(filterText() ? listing.fetchAll() : Promise.resolve());
}

$("filter").oninput = applyFilter;
$("download").onclick = async () => {
  if (!(await afterFetching(listing.fetchAll()))) return;
  $("coverage").textContent = coverage(true);
  downloadCsv(matching(listing.answers, filterText()), listing.isTruncated);
};
$("ask").onsubmit = (event) => { event.preventDefault(); go($("question").value.trim()); };
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  $("key-form").hidden = true;
  $("question").focus();
  if ($("question").value.trim() === inAddress("q")) followAddress();
  else go($("question").value.trim());
};
$("stop").onclick = () => { asking.abort(); say("Stopped."); };
$("retry").onclick = followAddress;
onpopstate = followAddress;
completeNames($("question"), $("completions"));
followAddress();
