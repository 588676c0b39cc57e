// The screens before the first pair: who is reviewing, and in which languages.

/** It takes no name that someone else has here, because that would join their votes. */
function nameForm(label, person, accept) {
  const input = el("input", { id: "name", value: person?.name ?? "", dir: "auto", autocomplete: "off" });
  const problem = el("p", { id: "problem", class: "notice", role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    readPeople();
    const name = input.value.trim(), other = named(name);
    if (!name) problem.textContent = say("name_needed");
    else if (other && other !== person) problem.textContent = say("name_taken", other);
    else accept(name);
  };
  return el("form", { class: "stack", onsubmit },
    el("label", {}, say("your_name"), input), problem, el("button", { id: "confirm", class: "main" }, label));
}

/** Asked each time the page opens, since phones are passed around. */
function showWho() {
  readPeople();
  reviewer = null;
  showScreen(
    el("h1", {}, say("title")),
    translationMenu(showWho),
    el("h2", {}, say("who")),
    [...people.values()].map((one) => button(null, say("continue_as", one), () => begin(one), { class: "known" })),
    nameForm(say("start"), null, (name) => begin(addPerson(name))));
}

function begin(person) {
  reviewer = person;
  remember(person, () => { person.places[data.page] ??= {}; });
  if (place().languages && !namelessVotes().length) resume();
  else showMenu();
}

function showMenu() {
  const several = data.languages.length > 1, nameless = namelessVotes().length;
  const boxes = data.languages.map((lang) =>
    el("input", { type: "checkbox", value: lang, checked: !several || (place().languages ?? []).includes(lang) }));
  const problem = el("p", { id: "problem", class: "notice", role: "alert" });
  const goOn = () => {
    const languages = boxes.filter((box) => box.checked).map((box) => box.value);
    if (!languages.length) return problem.replaceChildren(say("language_needed"));
    // With other languages, the first pair without a vote keeps each language's sample random.
    if (String(languages) !== String(place().languages)) remember(reviewer, () => Object.assign(place(), { languages, at: null }));
    resume();
  };
  showScreen(
    el("h1", {}, say("title")),
    el("p", { id: "instructions" }, say("instructions"), " ", el("span", { class: "keys" }, say("keys"))),
    nameless > 0 && el("div", { class: "notice stack" }, say("nameless_votes", { count: nameless }),
      button("claim", say("they_are_mine"), () => { claimNameless(reviewer); showMenu(); })),
    several && el("fieldset", {}, el("legend", {}, say("languages")), boxes.map((box) => el("label", {}, box, languageLabel(box.value)))),
    problem,
    button("go", say("go_on"), goOn, { class: "main" }),
    button("change-person", say("change_person"), showWho),
    button("correct-name", say("correct_name"), showCorrection, { class: "quiet" }));
}

function languageLabel(lang) {
  if (!lang) return say("no_language");
  const names = new Set([data.own_names[lang], translation.language_names[lang]]);
  return [...names].map((name) => el("bdi", {}, name));
}

function showCorrection() {
  showScreen(
    el("h1", {}, say("correct_name")),
    el("p", {}, say("correct_name_help", reviewer)),
    nameForm(say("correct"), reviewer, (name) => {
      remember(reviewer, () => { reviewer.name = name; });
      showMenu();
    }),
    button("change-person", say("change_person"), showWho));
}
