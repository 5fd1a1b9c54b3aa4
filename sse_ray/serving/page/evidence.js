// An answer's paths as text, as links and as a CSV file.
import { html } from "./dom.js";

// Only an id of a known form becomes a link, so a graph's text cannot choose where a visitor goes.
const SITES = [
  [/^(?:PMID|PubMed):? ?(\d+)$/i, "https://pubmed.ncbi.nlm.nih.gov/"],
  [/^O?MIM: ?(\d+)$/i, "https://omim.org/entry/"],
  [/^ORPHA(?:NET)?: ?(\d+)$/i, "https://www.orpha.net/en/disease/detail/"],
  [/^(HP:\d+)$/, "https://hpo.jax.org/browse/term/"],
  [/^NCBIGene:(\d+)$/, "https://www.ncbi.nlm.nih.gov/gene/"],
  [/^(MONDO:\d+)$/, "https://monarchinitiative.org/"],
  [/^(DB\d{5})$/, "https://go.drugbank.com/drugs/"],
  [/^doi: ?(10\.\d+\/[\w./()-]+)$/i, "https://doi.org/"],
];

export function linked(id) {
  const [form, site] = SITES.find(([form]) => form.test(id)) ?? [];
  return site ? html("a", { href: site + id.match(form)[1], target: "_blank", rel: "noreferrer" }, id) : id;
}

const edgeText = (edge) => `${edge.head} —${edge.label}→ ${edge.tail}`;

function sourcesOf(edge) {
  const columns = Object.entries(edge.attributes).filter(([column]) => !["head_source", "tail_source"].includes(column));
  return [...new Set(columns.flatMap(([column, cell]) => {
    const parts = cell.split(/\s*[;|,]\s*/), named = parts.map((part) => (/pmid|pubmed/i.test(column) && /^\d+$/.test(part) ? `PMID:${part}` : part));
    return named.some((id) => SITES.some(([form]) => form.test(id))) ? named : [`${column}: ${cell}`];
  }))];
}

export function pathElement(path) {
  const steps = path.flatMap((edge, at) => {
    const sources = sourcesOf(edge).flatMap((id, place) => [place ? ", " : " (", linked(id)]);
    return [at && "; ", edgeText(edge), ...sources, sources.length && ")"];
  });
  return html("p", { class: "path" }, ...steps);
}

// The items that hold `text` in their name, id or citations, or in a path. For those, only the paths that hold it.
export function matching(items, text) {
  const holds = (...parts) => parts.some((part) => part?.toLowerCase().includes(text.toLowerCase()));
  return items.flatMap((item) => {
    if (holds(item.name, item.id, ...item.passages)) return [{ item, paths: item.paths }];
    const paths = item.paths.filter((path) => path.some((edge) => holds(edgeText(edge), ...sourcesOf(edge))));
    return paths.length ? [{ item, paths, isNarrowed: true }] : [];
  });
}

export function downloadCsv(matches, isTruncated) {
  // A spreadsheet runs a cell that begins like a formula, unless an apostrophe marks it as text.
  const cell = (value) => `"${String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const header = ["name", "id", "support", "evidence", "sources", "list_truncated", "paths_listed", "path_count", "confidence"];
  const rows = matches.map(({ item, paths }) => {
    const evidence = [...paths.map((path) => path.map(edgeText).join("; ")), ...item.passages.map((id) => `[${id}]`)];
    const sources = new Set(paths.flat().flatMap(sourcesOf));
    return [item.name, item.id, item.support, evidence.join(" | "), [...sources].join(" | "), isTruncated, paths.length, item.path_count, item.confidence];
  });
  const text = [header, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const link = html("a", { download: "answers.csv", href: URL.createObjectURL(new Blob(["\ufeff", ...text], { type: "text/csv" })) });
  link.click();
  URL.revokeObjectURL(link.href);
}
