// Drawing a prompt and its replies. A function that may have nothing to draw gives a list.

const LONG = { characters: 900, lines: 16 };
const MAX_SEARCH_MARKS = 100;
// These say nothing of any one place in the text.
const UNMARKED = ["truncated", "same_reply", "empty"];

const codePoints = (text) => [...text].length;
const figure = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });

// Its content is drawn when it is first opened.
function disclosure(title, content, open = false) {
  const details = el("details", {}, el("summary", {}, title));
  const fill = () => details.open && details.children.length === 1 && details.append(...content());
  details.open = Boolean(open);
  details.addEventListener("toggle", fill);
  fill();
  return details;
}

function searchMarks(text, pattern) {
  const marks = [];
  for (const found of pattern ? text.matchAll(pattern) : []) {
    const start = codePoints(text.slice(0, found.index));
    if (marks.push({ start, end: start + codePoints(found[0]), label: "found" }) === MAX_SEARCH_MARKS) break;
  }
  return marks;
}

// Any text of a user's or a model's, with what was searched for marked, and folded if it is long.
function quoted(text, view, { lang, marks = [] } = {}) {
  if (!text) return [];
  const shown = showText(text, { lang, marks: [...marks, ...searchMarks(text, view.pattern)] });
  if (text.length <= LONG.characters && text.split("\n").length <= LONG.lines) return [shown];
  const box = el("div", { class: "folded" }, shown);
  const unfold = `Show all ${figure(codePoints(text))} characters`;
  const button = el("button", { class: "fold" }, unfold);
  button.onclick = () => {
    button.textContent = box.classList.toggle("folded") ? unfold : "Fold";
    button.scrollIntoView({ block: "nearest" });
  };
  requestAnimationFrame(() => revealMark(box));
  return [box, button];
}

// A fold must not hide why a reply is listed.
function revealMark(box) {
  const marks = [...box.querySelectorAll("mark")];
  const mark = marks.find((one) => one.title.includes("found")) ?? marks[0];
  const depth = mark ? mark.getBoundingClientRect().top - box.getBoundingClientRect().top : 0;
  if (depth > box.clientHeight * 0.8) box.scrollTop = depth - box.clientHeight / 2;
}

function aside(title, text, view) {
  const isFound = view.pattern && holds(view.pattern, text);
  return text ? [disclosure(title, () => quoted(text, view), isFound)] : [];
}

function flagBadge(flag, reply) {
  const kinds = new Set((reply.findings ?? []).filter((found) => found[0] === flag).map((found) => found[1]));
  return el("span", { class: "flag", title: [...kinds].join(", ") }, data.flags[flag]);
}

function scoreNotes(reply, standing, view) {
  const { scores = {}, overruled = {} } = reply;
  const listed = (values) => Object.entries(values).map(([name, score]) => `${name} ${figure(score)}`).join(" · ");
  const notes = reply.scores ? [el("p", { class: "scores" }, listed(scores) + standing)] : [];
  if (reply.overruled) {
    const fault = reply.flags.includes("empty") ? "is empty" : "is in the wrong language";
    const given = Object.values(overruled).includes(null) ? "no score" : listed(overruled);
    const rule = `Set to 1 by rule, because the reply ${fault}. The judge gave ${given}.`;
    notes.push(el("p", { class: "warning" }, rule));
  }
  if (reply.unscored) notes.push(el("p", { class: "warning" }, `No scores, because ${reply.unscored}.`));
  notes.push(...quoted(reply.reason, view));
  return notes.length ? [el("div", { class: "judged" }, ...notes)] : [];
}

function replyCard(set, column, turn, view) {
  const reply = turn.replies[column];
  const flags = reply.flags ?? [];
  const marks = (reply.findings ?? [])
    .filter(([flag]) => !UNMARKED.includes(flag))
    .map(([flag, kind, start, end]) => ({ start, end, label: `${data.flags[flag]} (${kind})` }));
  const lang = flags.includes("wrong_language") ? undefined : turn.lang;
  return el(
    "div",
    { class: "reply" },
    el("h4", {}, el("span", { class: "arm" }, set.arms[column]), ...flags.map((flag) => flagBadge(flag, reply))),
    ...aside("Reasoning", reply.reasoning, view),
    el("div", { class: "said" }, ...quoted(reply.text, view, { lang, marks })),
    reply.why && el("p", { class: "warning" }, `No reply, because ${reply.why}.`),
    ...scoreNotes(reply, set.standing, view),
  );
}

function expected({ expect, reference, lang }, view) {
  const listed = (parts) => parts.map((part) => `“${part}”`).join(", ");
  const facts = [
    expect?.contains && `must hold ${listed(expect.contains)}`,
    expect?.not_contains && `must not hold ${listed(expect.not_contains)}`,
    expect?.pattern && `must match ${expect.pattern}`,
  ].filter(Boolean);
  const row = (title, ...content) => el("div", { class: "expected" }, el("h4", {}, title), el("div", {}, ...content));
  return [
    ...(reference ? [row("Reference", ...quoted(reference, view, { lang }))] : []),
    ...(facts.length ? [row("Expected facts", `The reply ${facts.join("; ")}`)] : []),
  ];
}

function turnContent(prompt, index, view) {
  const turn = prompt.item.turns[index];
  const picksReplies = view.arm || view.flag || view.pattern;
  const cards = prompt.set.arms.flatMap((arm, column) => {
    if (view.hide.includes(arm)) return [];
    const card = replyCard(prompt.set, column, turn, view);
    card.classList.toggle("fits", Boolean(picksReplies) && prompt.fitting[index].includes(turn.replies[column]));
    return [card];
  });
  return [
    el("div", { class: "prompt" }, ...quoted(turn.prompt, view)),
    ...expected(turn, view),
    el("div", { class: "replies" }, ...cards),
    ...turnVerdicts(prompt, index, view),
  ];
}

const linkTo = ({ set, item }, turn, view, words) =>
  el("a", { href: fragmentOf({ set: set.name, id: item.id, turn, hide: view.hide }) }, words);

// A turn in which no reply fits the filters is closed.
function conversationTurn(prompt, index, view) {
  const { kind } = prompt.item.turns[index];
  const link = linkTo(prompt, index + 1, view, `Turn ${index + 1} of ${prompt.item.turns.length}`);
  const title = kind ? [link, ` · ${kind}`] : link;
  const turn = disclosure(title, () => turnContent(prompt, index, view), prompt.fitting[index].length);
  turn.className = view.id && Number(view.turn) === index + 1 ? "turn linked" : "turn";
  return turn;
}

function promptCard(prompt, view) {
  const { set, item } = prompt;
  const turns =
    item.turns.length === 1
      ? turnContent(prompt, 0, view)
      : [...conversationVerdicts(prompt, view), ...item.turns.map((_, index) => conversationTurn(prompt, index, view))];
  return el(
    "article",
    {},
    el("h2", {}, linkTo(prompt, null, view, `${set.name} · ${item.id}`), item.category ? ` · ${item.category}` : ""),
    ...aside("System prompt of the set", set.system, view),
    ...aside("System prompt", item.system, view),
    ...set.arms.flatMap((arm, column) => aside(`System prompt of ${arm}`, set.armSystems[column], view)),
    ...turns,
  );
}
