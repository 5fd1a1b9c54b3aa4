// The page's scripts are joined into one module, and this one comes first.
// Questions, names and model text reach the page only as text nodes, never as markup.
const TIE = 1e-9;
const $ = (id) => document.getElementById(id);
const run = JSON.parse($("summary").textContent);
const policies = Object.keys(run.rows);
const titleOf = (policy) => run.rows[policy].name;
const usesTokens = policies.some((policy) => run.rows[policy].per_question.tokens);

// Halves are rounded as Python rounds them, so that a figure reads the same here as in the conclusion.
const fixed = (value, digits, signDisplay = "negative") =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", signDisplay }).format(value.toFixed(40));
const whole = (value) => fixed(value, 0);
const percent = (value) => `${fixed(100 * value, 1)}%`;
const decimal = (value) => fixed(value, 4);
const signed = (value) => fixed(value, 4, "exceptZero");

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// The children of a <dl>.
const terms = (entries) => entries.flatMap(([name, content]) => [make("dt", {}, name), make("dd", {}, content ?? "not recorded")]);

// A column is {title, value, text}: `value` reads a row, and `text` writes that value for people.
function tableRows(columns, rows, marked) {
  const cell = ({ value, text = String }, row) => make("td", {}, value(row) == null ? "" : text(value(row)));
  return [
    make("tr", {}, ...columns.map(({ title }) => make("th", { scope: "col" }, title))),
    ...rows.map((row) => make("tr", { className: row === marked ? "marked" : "" }, ...columns.map((column) => cell(column, row)))),
  ];
}

// The text of one of the compressed blocks at the end of the file.
function unpack(id) {
  const encoded = atob($(id).textContent), bytes = new Uint8Array(encoded.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = encoded.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function download(title, extension, parts) {
  const name = `${run.name} ${title}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  make("a", { href: URL.createObjectURL(new Blob(parts)), download: `${name}.${extension}` }).click();
}

// A spreadsheet would run text that begins like a formula, so such text gets an apostrophe. Numbers stay numbers.
function downloadCsv(title, rows) {
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"` : value);
  download(title, "csv", ["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\r\n`)]);
}
