// The judge's verdicts in words. An outcome is for the first of a pair.

const [WIN, TIE, LOSS] = [1, 0.5, 0];

function outcomeInWords([a, b], outcome) {
  if (outcome === undefined) return `${a} vs ${b}: no verdict`;
  return outcome === WIN ? `${a} beats ${b}` : outcome === LOSS ? `${b} beats ${a}` : `${a} ties with ${b}`;
}

// What the Verdict menu finds a contest under. An order flip is a tie too.
function verdictNames(pair, contest) {
  const name = outcomeInWords(pair, contest.outcome);
  return contest.flipped ? [name, `${pair[0]} vs ${pair[1]}: order flip`] : [name];
}

const verdictsOf = ({ set, item }) => set.pairs.flatMap((pair, n) => verdictNames(pair, item.contests[n]));

const reasonsOf = (contest, index) => contest.turns?.[index].slice(1).flatMap((judge) => judge.slice(2)) ?? [];

function contestsInSight({ set, item }, view) {
  return set.pairs
    .map((pair, n) => ({ pair, contest: item.contests[n] }))
    .filter(({ pair }) => !pair.some((arm) => view.hide.includes(arm)) && (!view.arm || pair.includes(view.arm)));
}

const noVerdict = (pair, contest) => el("li", { class: "warning" }, `${outcomeInWords(pair)}, because ${contest.why}.`);

function conversationVerdicts(prompt, view) {
  const lines = contestsInSight(prompt, view).map(({ pair, contest }) => {
    if (!contest.turns) return noVerdict(pair, contest);
    const [ahead, behind] = contest.outcome === LOSS ? [LOSS, WIN] : [WIN, LOSS];
    const turns = (wanted) => contest.turns.filter(([outcome]) => outcome === wanted).length;
    const record = `turns: ${turns(ahead)} won, ${turns(TIE)} tied, ${turns(behind)} lost`;
    return el("li", {}, `${outcomeInWords(pair, contest.outcome)}${contest.flipped ? ": order flip" : ""} (${record})`);
  });
  return verdictList(`The whole conversation${prompt.set.standing}`, lines);
}

function turnVerdicts(prompt, index, view) {
  const contests = contestsInSight(prompt, view);
  const lines = contests.map(({ pair, contest }) => {
    if (!contest.turns) return noVerdict(pair, contest);
    const [outcome, ...judges] = contest.turns[index];
    const isFound = view.pattern && holds(view.pattern, ...reasonsOf(contest, index));
    const open = contests.length === 1 || isFound || verdictNames(pair, contest).includes(view.verdict);
    const [a, b] = pair.map((arm) => prompt.item.turns[index].replies[prompt.set.arms.indexOf(arm)].text);
    if (a === b) return el("li", {}, `${outcomeInWords(pair, outcome)}: the replies are identical`);
    const reasons = () => judges.flatMap((verdict, n) => judgeReasons(pair, verdict, n, view));
    return el("li", {}, disclosure(outcomeInWords(pair, outcome) + whyTied(outcome, judges), reasons, open));
  });
  return verdictList(`Verdicts${prompt.set.standing}`, lines);
}

function whyTied(outcome, judges) {
  if (outcome !== TIE) return "";
  if (judges.some(([first, second]) => first !== second)) return ": order flip";
  return new Set(judges.map(([first]) => first)).size > 1 ? ": the judges disagree" : "";
}

// A reason speaks of A and B, which are other arms in the second order.
function judgeReasons([a, b], [first, second, firstReason, secondReason], judge, view) {
  const who = data.judges.length > 1 ? data.judges[judge] : "the judge";
  const chosen = (choice) => (choice === WIN ? a : choice === LOSS ? b : "neither");
  const order = (shownFirst, shownSecond, choice, reason) => {
    const words = `With ${shownFirst} as A and ${shownSecond} as B, ${who} chose ${chosen(choice)}.`;
    return el("div", { class: "order" }, el("div", { class: "note" }, words), ...quoted(reason, view));
  };
  // A local judge gives one reason for both orders.
  if (firstReason === secondReason && first === second && !/\b[AB]\b/.test(firstReason)) {
    return [el("div", { class: "note" }, `In both orders, ${who} chose ${chosen(first)}.`), ...quoted(firstReason, view)];
  }
  return [order(a, b, first, firstReason), order(b, a, second, secondReason)];
}

function verdictList(title, lines) {
  return lines.length ? [el("div", { class: "verdicts" }, el("h4", {}, title), el("ul", {}, ...lines))] : [];
}
