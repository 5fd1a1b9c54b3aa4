// Completing an entity's name at the caret, as a combobox.
import { request } from "./api.js";
import { html } from "./dom.js";

const PAUSE_MS = 120;

export function completeNames(input, list) {
  let names = [], active = -1, timer, lookups = 0;

  function show(offered, chosen = -1) {
    [names, active] = [offered, chosen];
    list.replaceChildren(...names.map((entity, at) => {
      const option = html("li", { id: `name-${at}`, role: "option", "aria-selected": at === active }, entity.name, " ", html("span", { class: "small" }, entity.type));
      option.onmousedown = (event) => { event.preventDefault(); accept(entity); };
      return option;
    }));
    list.hidden = !names.length;
    input.ariaExpanded = !list.hidden;
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `name-${active}`);
  }

  function close() {
    clearTimeout(timer);
    lookups++;
    show([]);
  }

  function accept({ name, typed, end }) {
    input.setRangeText(name, end - typed.length, end, "end");
    close();
  }

  async function lookUp() {
    const own = ++lookups, end = input.selectionStart, text = input.value.slice(0, end).slice(-100);
    // Completion is a convenience, so a failure only means that nothing is offered.
    const found = await request(`v1/names?${new URLSearchParams({ text })}`).then((response) => response.json(), () => []);
    if (own === lookups) show(found.map((entity) => ({ ...entity, end })));
  }

  input.addEventListener("input", () => { close(); timer = setTimeout(lookUp, PAUSE_MS); });
  input.addEventListener("blur", close);
  input.form.addEventListener("submit", close);
  input.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" && names.length) show(names, (active + 1) % names.length);
    else if (event.key === "ArrowUp" && names.length) show(names, (active > 0 ? active : names.length) - 1);
    else if (event.key === "Enter" && active >= 0) accept(names[active]);
    else return;
    event.preventDefault();
  });
}
