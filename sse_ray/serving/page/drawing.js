// The first answers' paths, from the question's entities on the left to the answers on the right.
import { $, number, svg } from "./dom.js";

const DRAWN = 12, WIDTH = 960, ROW = 28, GAP = 110, LINE = 16;

// A path's edges keep the graph's own direction, so its steps are found by going back from the answer.
function stepsOf(item, path) {
  let right = { id: item.id, name: item.name };
  return path.toReversed().map((edge, fromRight) => {
    const pointsRight = edge.tail_id === right.id && edge.tail === right.name;
    const left = pointsRight ? { id: edge.head_id, name: edge.head } : { id: edge.tail_id, name: edge.tail };
    const label = pointsRight ? `${edge.label} →` : `← ${edge.label}`;
    const step = { left, right, pointsRight, label, fromRight, support: item.support };
    right = left;
    return step;
  });
}

export function draw(matches) {
  const drawn = matches.filter(({ paths }) => paths.length).slice(0, DRAWN);
  const steps = drawn.flatMap(({ item, paths }) => paths.slice(0, 2).flatMap((path) => stepsOf(item, path)));
  $("drawing").closest("figure").hidden = !steps.length;
  if (!steps.length) return;
  const gaps = 1 + Math.max(...steps.map((step) => step.fromRight)), gapOf = (step) => gaps - 1 - step.fromRight;
  const columns = Array.from({ length: gaps + 1 }, () => new Map()), labels = columns.slice(1).map(() => new Set());
  for (const step of steps) {
    columns[gapOf(step)].set(step.left.id, step.left);
    columns[gapOf(step) + 1].set(step.right.id, step.right);
    labels[gapOf(step)].add(step.label);
  }
  const box = Math.min(300, (WIDTH - 20 - GAP * gaps) / (gaps + 1)), fits = Math.floor((box - 12) / 7.2);
  const top = 14 + LINE * Math.max(...labels.map((names) => names.size)), height = ROW * Math.max(...columns.map((column) => column.size));
  const x = (column) => 10 + (column * (WIDTH - 20 - box)) / gaps;
  const y = (column, { id }) => top + (height * ([...columns[column].keys()].indexOf(id) + 0.5)) / columns[column].size;

  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 10 10", refX: 10, refY: 5, markerWidth: 6, markerHeight: 6, orient: "auto-start-reverse" }, svg("polygon", { points: "0,0 10,5 0,10" }));
  const lines = steps.map((step) => {
    const gap = gapOf(step), [x1, y1, x2, y2] = [x(gap) + box, y(gap, step.left), x(gap + 1), y(gap + 1, step.right)];
    const d = `M${x1},${y1} C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;
    return svg("path", { d, class: step.support, [step.pointsRight ? "marker-end" : "marker-start"]: "url(#arrow)" }, svg("title", {}, step.label));
  });
  const boxes = columns.flatMap((column, at) => [...column.values()].map((node) =>
    svg("g", { transform: `translate(${x(at)},${y(at, node)})` }, svg("title", {}, node.name), svg("rect", { y: -11, width: box, height: 22, rx: 5 }),
      svg("text", { x: 7 }, node.name.length > fits ? `${node.name.slice(0, fits - 1)}…` : node.name))));
  const headings = labels.flatMap((names, gap) => [...names].map((name, line) =>
    svg("text", { class: "relation", x: (x(gap) + box + x(gap + 1)) / 2, y: LINE * (line + 1) }, name)));
  $("drawing").setAttribute("viewBox", `0 0 ${WIDTH} ${top + height + 8}`);
  $("drawing").replaceChildren(arrow, ...lines, ...boxes, ...headings);
  const which = matches.length > drawn.length ? `the first ${number(drawn.length)} answers` : "the answers";
  const inferred = steps.some((step) => step.support === "inferred") ? " Dashed paths are inferred: they follow other relations than those asked about." : "";
  $("caption").textContent = `Up to two paths for each of ${which}. Read each fact in the direction of its arrow.${inferred}`;
}
