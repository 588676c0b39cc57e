// The controls. Each one changes the address, and the page is drawn from the address alone.

const TURNS_AT_ONCE = 50;
const TYPING_PAUSE_MS = 200;
const choices = menuChoices();
let view, undrawn, lastSet, typing;

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", fragmentOf({ ...view, ...changes }));
  draw();
}

// A new filter is a question about all prompts, so it leaves the one that was linked to.
const filterBy = (name, how) => go({ q: byId("q").value, [name]: byId(name).value, id: null, turn: null }, how);

function drawControls() {
  byId("q").value = view.q ?? "";
  for (const name of MENUS) {
    // An address may ask for what this run lacks, and the menu must still say what is asked.
    const values = new Set([...choices[name], view[name]].filter(Boolean));
    const option = (value) => new Option(name === "flag" ? (data.flags[value] ?? value) : value, value);
    byId(name).replaceChildren(new Option("All", ""), ...[...values].map(option));
    byId(name).value = view[name] ?? "";
    byId(name).parentElement.hidden = !values.size;
  }
  for (const box of byId("shown").querySelectorAll("input")) {
    box.checked = !view.hide.includes(box.value);
    box.disabled = box.value === view.arm;
  }
  byId("clear").href = fragmentOf({ hide: view.hide });
  byId("clear").hidden = fragmentOf(view) === fragmentOf({ hide: view.hide });
}

// As in the report, a reply that is missing is counted apart.
function countInWords(found) {
  const replies = found.flatMap(({ fitting }) => fitting.flat());
  const missing = replies.filter((reply) => reply.flags?.includes("missing")).length;
  const given = replies.length - missing;
  const counts = [];
  if (given || !missing) counts.push(`${figure(given)} ${given === 1 ? "reply" : "replies"}`);
  if (missing) counts.push(`${figure(missing)} missing`);
  return `${counts.join(" and ")} in ${figure(found.length)} of ${figure(prompts.length)} prompts`;
}

function drawMore() {
  for (let turns = 0; undrawn.length && turns < TURNS_AT_ONCE; ) {
    const prompt = undrawn.shift();
    const notes = prompt.set === lastSet ? [] : prompt.set.notes;
    lastSet = prompt.set;
    byId("items").append(...notes.map((note) => el("p", { class: "notice" }, `${lastSet.name}: ${note}`)));
    byId("items").append(promptCard(prompt, view));
    turns += prompt.fitting.filter((replies) => replies.length).length;
  }
  byId("more").hidden = !undrawn.length;
}

function draw() {
  clearTimeout(typing);
  view = readView();
  undrawn = findPrompts(view);
  lastSet = null;
  drawControls();
  byId("count").textContent = countInWords(undrawn);
  const nothing = view.id ? `This run has no prompt “${view.id}” that fits.` : "No reply fits these filters.";
  byId("items").replaceChildren(undrawn.length ? "" : el("p", {}, nothing));
  drawMore();
}

function arrive() {
  draw();
  if (view.id) (document.querySelector(".linked") ?? document.body).scrollIntoView();
}

for (const name of MENUS) byId(name).onchange = () => filterBy(name);
for (const arm of choices.arm) {
  const box = el("input", { type: "checkbox", autocomplete: "off", value: arm });
  box.onchange = () => go({ hide: box.checked ? view.hide.filter((other) => other !== arm) : [...view.hide, arm] });
  byId("shown").append(el("label", {}, box, arm));
}
// Back undoes a whole search, and not one letter of it.
const search = () => filterBy("q", { replace: Boolean(view.q && byId("q").value) });
byId("q").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE_MS);
};
byId("more").onclick = drawMore;
addEventListener("hashchange", arrive);
arrive();
