// The controls. Each one changes the address, and the page is drawn from the address alone.

const TURNS_AT_ONCE = 50;
const TYPING_PAUSE_MS = 200;
const control = (id) => document.getElementById(id);
const choices = menuChoices();
let view, undrawn, typing;

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", fragmentOf({ ...view, ...changes }));
  draw();
}

// A new filter is a question about all prompts, so it leaves the one that was linked to.
const filterBy = (name, how) => go({ [name]: control(name).value, id: null, turn: null }, how);

function drawControls() {
  control("q").value = view.q ?? "";
  for (const name of MENUS) {
    // An address may ask for what this run lacks, and the menu must still say what is asked.
    const values = new Set([...choices[name], view[name]].filter(Boolean));
    const option = (value) => new Option(name === "flag" ? (data.flags[value] ?? value) : value, value);
    control(name).replaceChildren(new Option("All", ""), ...[...values].map(option));
    control(name).value = view[name] ?? "";
    control(name).parentElement.hidden = !values.size;
  }
  for (const box of control("shown").querySelectorAll("input")) {
    box.checked = !view.hide.includes(box.value);
    box.disabled = box.value === view.arm;
  }
  control("clear").href = fragmentOf({ hide: view.hide });
  control("clear").hidden = fragmentOf(view) === fragmentOf({ hide: view.hide });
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
    control("items").append(promptCard(prompt, view));
    turns += prompt.fitting.filter((replies) => replies.length).length;
  }
  control("more").hidden = !undrawn.length;
}

function draw() {
  clearTimeout(typing);
  view = readView();
  undrawn = findPrompts(view);
  drawControls();
  control("count").textContent = countInWords(undrawn);
  const nothing = view.id ? `This run has no prompt “${view.id}” that fits.` : "No reply fits these filters.";
  control("items").replaceChildren(undrawn.length ? "" : el("p", {}, nothing));
  drawMore();
}

function arrive() {
  draw();
  if (view.id) (document.querySelector(".linked") ?? document.body).scrollIntoView();
}

for (const name of MENUS) control(name).onchange = () => filterBy(name);
for (const arm of choices.arm) {
  const box = el("input", { type: "checkbox", value: arm });
  box.onchange = () => go({ hide: box.checked ? view.hide.filter((other) => other !== arm) : [...view.hide, arm] });
  control("shown").append(el("label", {}, box, arm));
}
// Back undoes a whole search, and not one letter of it.
const search = () => filterBy("q", { replace: Boolean(view.q && control("q").value) });
control("q").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE_MS);
};
control("more").onclick = drawMore;
addEventListener("hashchange", arrive);
arrive();
