// Moving between screens, and the bar that stays at the top.
const DOUBLE_TAP_MS = 400;
const THE_END = "end";

let reviewer = null;
let justSaved = false;
let lastSave = 0;
let settling;

const place = () => reviewer.places[data.page];
// Leaving out languages keeps the order of the rest, so any first part is a random sample of each language.
const chosenPairs = () => data.pairs.filter((pair) => place().languages?.includes(pair.lang));
const withoutVote = () => chosenPairs().filter((pair) => !voteOf(reviewer, pair).winner);

function position() {
  const pairs = chosenPairs();
  return place().at === THE_END ? pairs.length : pairs.findIndex((pair) => pair.id === place().at);
}

function showScreen(...parts) {
  byId("screen").replaceChildren(el("div", { class: "stack" }, parts));
  justSaved = false;
  showTop();
  scrollTo(0, 0);
  // The second half of a double tap would land on whatever is now under the finger.
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), DOUBLE_TAP_MS);
}

/** Built once, since a button that is replaced while it is being pressed loses the press. */
function buildTop() {
  byId("top").append(
    el("div", { class: "bar" }, button("person", "", showMenu, { dir: "auto" }), el("span", { id: "count", role: "status" }), button("save", "", save)),
    el("progress", { id: "progress", "aria-labelledby": "count" }),
    el("p", { id: "message", class: "notice", role: "alert" }));
  // The answers' labels stay in sight just below it.
  new ResizeObserver(() => document.body.style.setProperty("--top", `${byId("top").offsetHeight}px`)).observe(byId("top"));
}

function showTop() {
  byId("top").hidden = !reviewer;
  if (!reviewer) return;
  const total = chosenPairs().length, done = total - withoutVote().length, count = unsaved(reviewer).length;
  const number = Math.min(position() + 1, total);
  const cast = votesOnPage(reviewer).filter((vote) => vote.winner && vote.winner !== "cannot_judge").length;
  byId("person").textContent = reviewer.name;
  byId("count").textContent = number ? say("progress", { number, total, done }) : "";
  Object.assign(byId("progress"), { max: total || 1, value: done });
  Object.assign(byId("save"), {
    textContent: count ? say("unsaved", { count }) : say("save"),
    className: count ? "main" : "",
    disabled: !votesOnPage(reviewer).length,
  });
  if (justSaved && !count) byId("message").textContent = say("saved", { count: cast });
  else byId("message").textContent = unremembered.has(reviewer) ? say("cannot_remember") : "";
}

function record(pair, change) {
  amend(reviewer, pair, change);
  showTop();
}

function save() {
  // A double tap makes one file.
  if (Date.now() - lastSave < DOUBLE_TAP_MS && !unsaved(reviewer).length) return;
  lastSave = Date.now();
  download(reviewer);
  justSaved = true;
  showTop();
}

/** No pair means the end. */
function goTo(pair) {
  remember(reviewer, () => { place().at = pair?.id ?? THE_END; });
  if (!pair) return showEnd();
  showScreen(pairView(pair));
  showChoice(pair);
}

const move = (step) => goTo(chosenPairs()[position() + step]);
const resume = () => goTo(position() < 0 ? withoutVote()[0] : chosenPairs()[position()]);

function showEnd() {
  const open = withoutVote();
  showScreen(
    el("p", { id: "finished" }, say("finished")),
    open.length > 0 && button("passed-over", say("passed_over", { count: open.length }), () => goTo(open[0])),
    button("back", say("previous"), () => move(-1)));
}

const KEYS = { a: "A", b: "B", t: "tie", x: "cannot_judge", arrowleft: "back", arrowright: "next" };
const MIRRORED = { back: "next", next: "back" };
document.onkeydown = (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  // By position too, so that the keys work on an Armenian or a Nepali keyboard.
  const id = KEYS[(/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase()];
  const target = byId((document.dir === "rtl" && MIRRORED[id]) || id);
  if (!target) return;
  // A key is no way to vote on an answer that is still out of sight.
  if (id in CHOICES && byId("question").getBoundingClientRect().top > innerHeight) scrollBy(0, innerHeight * 0.7);
  else target.click();
};

window.onbeforeunload = (event) => {
  if ([...unremembered].some((person) => unsaved(person).length)) event.preventDefault();
};

// Read while a file:// page is still loading, Chromium's storage now and then loses what is in it.
window.onload = () => {
  translatePage();
  buildTop();
  showWho();
};
