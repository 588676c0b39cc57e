// The people who review in this browser, and their votes. Votes are kept by pair, so a newer page goes on from an older.
const PREFIX = "evalkit-reviewer:";
// What the first release's page left: {reviewer, votes: {":name": {pair: vote}}}. It is only ever read.
const RELEASED = "evalkit-review";

// By id, which a corrected name does not change. This is the whole record if the browser stores nothing.
const people = new Map();
// Those whose latest change the browser did not take.
const unremembered = new Set();

function readStored(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function storedKeys() {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

const folded = (name) => name.normalize("NFKC").toLowerCase();
const named = (name) => [...people.values()].find((one) => folded(one.name) === folded(name));

function addPerson(name, id = `${Date.now()}-${Math.random()}`) {
  // `saved` has, by pair, the time of the vote that is in a file. `places` has, by page, the languages and the pair.
  people.set(id, { id, name, votes: {}, saved: {}, places: {}, claimedUntil: 0 });
  return people.get(id);
}

function takeLater(person, votes) {
  for (const vote of Object.values(votes)) {
    if (vote.time > (person.votes[vote.pair]?.time ?? 0)) person.votes[vote.pair] = { winner: null, ...vote };
  }
}

/** Another tab may have written since, so what is stored is added to what we hold. */
function readPeople() {
  for (const stored of storedKeys().filter((key) => key.startsWith(PREFIX)).map(readStored)) {
    if (!stored) continue;
    if (!people.has(stored.id)) people.set(stored.id, stored);
    const person = people.get(stored.id);
    takeLater(person, stored.votes);
    for (const [pair, time] of Object.entries(stored.saved)) person.saved[pair] = Math.max(time, person.saved[pair] ?? 0);
    person.places = { ...stored.places, [data.page]: person.places[data.page] };
    if (!unremembered.has(person)) Object.assign(person, { name: stored.name, claimedUntil: stored.claimedUntil });
  }
  const released = readStored(RELEASED);
  for (const [key, votes] of Object.entries(released?.votes ?? {})) {
    if (key === ":" || !Object.keys(votes).length) continue;
    const name = key === `:${released.reviewer.toLowerCase()}` ? released.reviewer : key.slice(1);
    takeLater(people.get(key) ?? addPerson(name, key), votes);
  }
}

function remember(person, change) {
  readPeople();
  change();
  try {
    localStorage.setItem(PREFIX + person.id, JSON.stringify(person));
    unremembered.delete(person);
  } catch {
    unremembered.add(person);
  }
}

/** The first release let people vote before they gave a name. Nobody gets those votes without saying so. */
function namelessVotes() {
  const claimedUntil = Math.max(0, ...[...people.values()].map((one) => one.claimedUntil));
  return Object.values(readStored(RELEASED)?.votes?.[":"] ?? {}).filter((vote) => vote.time > claimedUntil);
}

function claimNameless(person) {
  remember(person, () => {
    const votes = namelessVotes();
    takeLater(person, votes);
    person.claimedUntil = Math.max(person.claimedUntil, ...votes.map((vote) => vote.time));
  });
}

const voteOf = (person, pair) => person.votes[pair.id] ?? { pair: pair.id, prompt: pair.prompt, winner: null, scores: {}, note: "" };

function amend(person, pair, change) {
  remember(person, () => {
    const vote = person.votes[pair.id] = voteOf(person, pair);
    change(vote);
    // The later vote counts, even if the clock has been put back.
    vote.time = Math.max(Date.now(), (vote.time ?? 0) + 1);
  });
}

// An undone vote is among them, since it must cancel the one in an earlier file.
const votesOnPage = (person) => data.pairs.map((pair) => person.votes[pair.id]).filter(Boolean);
const unsaved = (person) => votesOnPage(person).filter((vote) => person.saved[vote.pair] !== vote.time);

function download(person) {
  remember(person, () => {
    const votes = votesOnPage(person);
    const file = new Blob([JSON.stringify({ format: data.format, reviewer: person.name, votes }, null, 1)], { type: "application/json" });
    el("a", { href: URL.createObjectURL(file), download: `votes-${person.name}-${data.page}.json` }).click();
    for (const vote of votes) person.saved[vote.pair] = vote.time;
  });
}
