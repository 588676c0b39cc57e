// Finding replies in the data. What is asked for lives in the address's fragment, and nowhere else.

const data = JSON.parse(byId("data").textContent);
const prompts = data.sets.flatMap((set) => set.items.map((item) => ({ set, item })));
const MENUS = ["set", "arm", "flag", "verdict", "category", "lang", "kind"];

function readView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(fields);
  // The arm that is asked about stays in sight.
  return { ...view, hide: fields.getAll("hide").filter((arm) => arm !== view.arm), pattern: patternFor(view.q) };
}

function fragmentOf(view) {
  const fields = [...MENUS, "q", "id", "turn"].filter((name) => view[name]).map((name) => [name, view[name]]);
  return `#${new URLSearchParams([...fields, ...(view.hide ?? []).map((arm) => ["hide", arm])])}`;
}

// The words as they were typed, in any case, and with accents composed or not.
function patternFor(words) {
  if (!words?.trim()) return null;
  const forms = new Set([words, words.normalize("NFC"), words.normalize("NFD")]);
  const literal = (form) => form.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return new RegExp([...forms].map(literal).join("|"), "giu");
}

const holds = (pattern, ...texts) => texts.some((text) => text && text.search(pattern) >= 0);
const allows = (wanted, value) => !wanted || wanted === value;

// Whether the search is met by what all of a turn's replies share.
function turnHolds({ set, item }, index, view) {
  const { prompt, reference } = item.turns[index];
  const reasons = contestsInSight({ set, item }, view).flatMap(({ contest }) => reasonsOf(contest, index));
  return holds(view.pattern, item.id, item.system, prompt, reference, ...reasons);
}

// The replies that fit, for each turn.
function repliesThatFit({ set, item }, view) {
  return item.turns.map((turn, index) => {
    if (!allows(view.lang, turn.lang) || !allows(view.kind, turn.kind)) return [];
    const wholeTurn = !view.pattern || turnHolds({ set, item }, index, view);
    return turn.replies.filter(
      (reply, column) =>
        allows(view.arm, set.arms[column]) &&
        !view.hide.includes(set.arms[column]) &&
        (!view.flag || reply.flags?.includes(view.flag)) &&
        (wholeTurn || holds(view.pattern, reply.text, reply.reasoning, reply.reason)),
    );
  });
}

function findPrompts(view) {
  return prompts
    .filter(({ set, item }) => allows(view.set, set.name) && allows(view.id, item.id))
    .filter(({ item }) => allows(view.category, item.category))
    .filter((prompt) => !view.verdict || verdictsOf(prompt).includes(view.verdict))
    .map((prompt) => ({ ...prompt, fitting: repliesThatFit(prompt, view) }))
    .filter(({ fitting }) => fitting.some((replies) => replies.length));
}

function menuChoices() {
  const distinct = (values) => [...new Set(values)].filter(Boolean);
  const turns = prompts.flatMap(({ item }) => item.turns);
  const flags = new Set(turns.flatMap((turn) => turn.replies.flatMap((reply) => reply.flags ?? [])));
  return {
    set: data.sets.map((set) => set.name),
    arm: distinct(data.sets.flatMap((set) => set.arms)),
    flag: Object.keys(data.flags).filter((flag) => flags.has(flag)),
    verdict: distinct(prompts.flatMap(verdictsOf)).sort(),
    category: distinct(prompts.map(({ item }) => item.category)).sort(),
    lang: distinct(turns.map((turn) => turn.lang)).sort(),
    kind: distinct(turns.map((turn) => turn.kind)),
  };
}
