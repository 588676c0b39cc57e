// One pair: its turns, and below both answers the vote. Voting does not turn the page, so nothing lands on the next pair.
const SIDES = ["A", "B"];
const CHOICES = { A: "a_better", tie: "equal", B: "b_better", cannot_judge: "cannot_judge" };

const quoted = (text, lang) => showText(text, { lang, words: { raw: say("raw_text"), formatted: say("formatted_text") } });
const small = (text) => el("p", { class: "small" }, text);

function answerView(answer, side, heading, where, lang) {
  return el("div", { class: "answer", "data-side": side },
    el("h3", {}, el("span", {}, heading), where && el("span", { class: "where" }, where)),
    answer.text.trim() ? quoted(answer.text, lang) : small(say("no_answer")),
    answer.cut && small(say("cut_off")));
}

function turnView(turn, index, turns) {
  const where = turns.length > 1 && say("turn", { number: index + 1, total: turns.length });
  const [a, b] = turn.answers;
  return el("section", { class: "turn" },
    where && el("h2", {}, where),
    [turn.context, turn.prompt].map((text) => text && el("div", { class: "prompt" }, quoted(text, turn.lang))),
    turn.lang && small(say("language_asked", { language: translation.language_names[turn.lang] })),
    el("div", { class: "answers" }, a.text === b.text && a.cut === b.cut
      ? answerView(a, "both", say("same_answer"), where, turn.lang)
      : SIDES.map((side, number) => answerView(turn.answers[number], side, say("answer", { side }), where, turn.lang))));
}

function scoresView(pair) {
  const vote = voteOf(reviewer, pair);
  const menu = (side, name) => {
    const { question, levels } = data.rubrics[pair.rubric].criteria[name];
    const options = Object.entries(levels).map(([level, meaning]) => new Option(`${level}: ${meaning}`, level));
    const onchange = ({ target }) => record(pair, (vote) => { (vote.scores[side] ??= {})[name] = Number(target.value) || undefined; });
    return el("label", { dir: "auto" }, question,
      el("select", { name: `${side}-${name}`, value: vote.scores[side]?.[name] ?? "", onchange }, new Option(say("not_scored"), ""), options));
  };
  const oninput = ({ target }) => record(pair, (vote) => { vote.note = target.value; });
  const written = vote.note || Object.values(vote.scores).flatMap(Object.values).some(Boolean);
  return el("details", { open: Boolean(written) },
    el("summary", {}, say("scores")),
    el("label", {}, say("note"), el("textarea", { id: "note", dir: "auto", rows: 2, value: vote.note, oninput })),
    el("div", { class: "answers" }, SIDES.map((side) => el("div", { class: "answer", "data-side": side },
      el("h3", {}, say("answer", { side })), pair.criteria.map((name) => menu(side, name))))));
}

function pairView(pair) {
  const total = pair.turns.length;
  const choose = (winner) => () => {
    record(pair, (vote) => { vote.winner = winner; });
    showChoice(pair);
  };
  return [
    total > 1 && el("p", { id: "conversation", class: "notice" }, say("conversation", { total })),
    el("div", { id: "pair" },
      pair.system && el("div", { class: "prompt" }, el("h2", {}, say("both_were_told")), quoted(pair.system, pair.lang)),
      pair.turns.map(turnView)),
    el("h2", { id: "question" }, total > 1 ? say("conversation_question", { total }) : say("question")),
    el("div", { id: "ballot", role: "group", "aria-labelledby": "question" },
      Object.entries(CHOICES).map(([winner, key]) => button(winner, say(key), choose(winner), { "data-side": winner })),
      button("undo", say("undo"), choose(null))),
    el("nav", {},
      button("back", say("previous"), () => move(-1), { disabled: chosenPairs()[0] === pair }),
      button("next", say("next"), () => move(1))),
    scoresView(pair),
  ];
}

function showChoice(pair) {
  const { winner } = voteOf(reviewer, pair);
  for (const choice of Object.keys(CHOICES)) byId(choice).setAttribute("aria-pressed", choice === winner);
  byId("undo").disabled = !winner;
  Object.assign(byId("next"), { textContent: say(winner ? "next" : "skip"), className: winner ? "main" : "" });
}
