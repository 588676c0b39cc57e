// What the page was written with, and its words in the reviewer's language.
const data = JSON.parse(byId("data").textContent);
const fromStudy = data.translations.filter((one) => one.supplied.length);
const browserLanguages = navigator.languages.map((tag) => tag.split("-")[0]);
let translation = browserLanguages.map((lang) => fromStudy.find((one) => one.lang === lang)).find(Boolean) ?? data.translations[0];

function say(key, values) {
  const text = translation.words[key].replace(/\{(\w+)\}/g, (_, blank) => values[blank]);
  // English that is left on a right-to-left page keeps its own direction.
  return document.dir === "rtl" && !translation.supplied.includes(key) ? `\u2066${text}\u2069` : text;
}

function translatePage() {
  // What the study left in English says nothing about the direction.
  const translated = translation.supplied.map((key) => translation.words[key].replace(/\{\w+\}/g, ""));
  Object.assign(document.documentElement, { lang: translation.lang, dir: showText(translated.join(" "), translation).dir });
  document.title = say("title");
}

function translationMenu(redraw) {
  if (data.translations.length < 2) return null;
  const options = data.translations.map((one) => new Option(one.name, one.lang, false, one === translation));
  return el("select", { id: "translation", "aria-label": translation.name, onchange() {
    translation = data.translations[this.selectedIndex];
    translatePage();
    redraw();
  } }, options);
}

const button = (id, label, onclick, more) => el("button", { id, type: "button", onclick, ...more }, label);
