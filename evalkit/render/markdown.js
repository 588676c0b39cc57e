// Markdown as DOM nodes. It departs from CommonMark wherever that would hide a fault: list numbers stay as written,
// and spare table cells, addresses, HTML, entities and unclosed markup all stay in sight.
{
  // Deeper markup is shown as written. This bounds the passes over a line, which keeps the time linear.
  const MAX_DEPTH = 10;

  // Within a paragraph

  const TOKEN = /\\[\\`*_~#|>]|`+|\*+|_+|~+|https?:\/\/[^\s*`<>]*[^\s*`<>_~]|(!?)\[([^[\]\n]+)\]\(((?:[^()\n]|\([^()\n]*\)){1,2000})\)/g;
  const isSpace = (character) => !character || /\s/.test(character);
  const isPunctuation = (character = "") => /[\p{P}\p{S}]/u.test(character);
  const isAscii = (character = "") => /[a-z0-9]/i.test(character);
  // Chinese and Japanese have no spaces, so emphasis may touch their letters.
  const isLetter = (character = "") => /(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}])[\p{L}\p{N}\p{M}]/u.test(character);

  /** For each run of backticks, where the next one of the same length starts. */
  function codeEnds(text) {
    const ends = new Map(), last = new Map();
    for (const { 0: run, index } of text.matchAll(/`+/g)) {
      ends.set(last.get(run.length), index);
      last.set(run.length, index);
    }
    return ends;
  }

  function sides(run, before, after) {
    if (run[0] === "~" ? run.length !== 2 : run.length > 3) return {};
    const touches = (inner, outer) => !isSpace(inner) && !(isLetter(outer) && (run[0] === "_" || isPunctuation(inner)));
    // 2*3*4 is a product, not 234.
    const product = (isAscii(before) || before === ")") && (isAscii(after) || after === "(");
    return { opens: touches(after, before) && !product, closes: touches(before, after), inWord: touches(after, before) };
  }

  /** Adds a run of *, _ or ~ to `nodes`, wrapping what lies between it and the run that it closes. */
  function emphasise(nodes, openers, run, { opens, closes, inWord }) {
    while (closes && run) {
      const fits = (index) => nodes[index][0] === run[0] && !(inWord && nodes[index].length + run.length === 3);
      const found = openers.map(fits).lastIndexOf(true);
      if (found < 0) break;
      const start = openers[found], used = Math.min(2, nodes[start].length, run.length);
      const inside = nodes.splice(start + 1);
      nodes.push(el(run[0] === "~" ? "del" : used === 2 ? "strong" : "em", {}, inside));
      nodes[start] = nodes[start].slice(used);
      openers.length = nodes[start] ? found + 1 : found;
      run = run.slice(used);
    }
    if (run && opens && openers.push(nodes.length) > MAX_DEPTH) openers.shift();
    nodes.push(run);
  }

  /** Neighbouring strings as one, which a browser lays out much faster. */
  function joined(nodes) {
    const result = [];
    for (const node of nodes) {
      if (typeof node === "string" && typeof result[result.length - 1] === "string") result[result.length - 1] += node;
      else result.push(node);
    }
    return result;
  }

  function inline(text) {
    const nodes = [], openers = [], ends = codeEnds(text), tokens = new RegExp(TOKEN);
    let done = 0;
    for (let match; (match = tokens.exec(text)); done = tokens.lastIndex) {
      const { 0: token, 1: image, 2: label, 3: address, index } = match;
      nodes.push(text.slice(done, index));
      if (token[0] === "`" && ends.has(index)) {
        nodes.push(el("code", { dir: "ltr" }, text.slice(index + token.length, ends.get(index))));
        tokens.lastIndex = ends.get(index) + token.length;
      } else if (address && (image || !isAscii(text[index - 1]))) {
        nodes.push(el("span", { class: image ? "link image" : "link" }, inline(label)), " ");
        nodes.push(el("span", { class: "address", dir: "ltr" }, `(${address})`));
      } else if ("*_~".includes(token[0])) {
        emphasise(nodes, openers, token, sides(token, text[index - 1], text[tokens.lastIndex]));
      } else {
        // Two backslashes stay two, for paths and LaTeX.
        nodes.push(token[0] === "\\" && token[1] !== "\\" ? token[1] : token);
      }
    }
    return joined([...nodes, text.slice(done)]);
  }

  // Blocks. A reader takes the lines and a position, and returns a node and the next position, or nothing.

  const FENCE = /^ *(?:```|~~~)/;
  const HEADING = /^ {0,3}(#{1,6}) +(\S[^]*)/;
  const RULE = /^ {0,3}(?:-{3,80}|\*{3,80}|_{3,80}|- - -|\* \* \*) *$/;
  const QUOTE = /^ {0,3}> ?/;
  const ITEM = /^( *)(?:[-*+]|(0|[1-9]\d{0,8})[.)]) (?= *\S)/;
  const isBlank = (line) => /^[ \t]*$/.test(line);
  const indent = (line) => line.search(/[^ ]|$/);
  const outdent = (line, width) => line.slice(Math.min(width, indent(line)));
  const untab = (line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length));

  function runEnd(lines, start, belongs) {
    while (start < lines.length && belongs(lines[start], start)) start++;
    return start;
  }

  function blank(lines, start) {
    const end = runEnd(lines, start, isBlank);
    // A reply that runs on in blank lines should look like one.
    return end > start && [end - start > 2 && el("div", {}, "\n".repeat(end - start - 1)), end];
  }

  function fence(lines, start) {
    const run = FENCE.test(lines[start]) && lines[start].trimStart().match(/^(`+|~+)([^]*)/);
    if (!run || run[2].includes(run[1][0].repeat(3))) return null;
    const [, opening, info] = run;
    const closes = (line) => /^(`+|~+)$/.test(line.trim()) && line.trim().startsWith(opening);
    const end = runEnd(lines, start + 1, (line) => !closes(line));
    const code = lines.slice(start + 1, end).map((line) => outdent(line, indent(lines[start]))).join("\n");
    const caption = end < lines.length ? info.trim() : opening + info;
    return [el("pre", { dir: "ltr" }, caption && el("span", { class: "info" }, caption), el("code", {}, code)), end + 1];
  }

  function heading(lines, start) {
    const match = lines[start].match(HEADING);
    // h1 and h2 are the page's own.
    return match && [el(`h${Math.min(6, match[1].length + 2)}`, {}, inline(match[2])), start + 1];
  }

  const rule = (lines, start) => RULE.test(lines[start]) && [el("hr"), start + 1];

  function quote(lines, start, depth) {
    const end = runEnd(lines, start, (line) => QUOTE.test(line));
    const inside = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
    return end > start && [el("blockquote", {}, blocks(inside, depth + 1)), end];
  }

  function list(lines, start, depth) {
    const first = untab(lines[start]).match(ITEM), items = [];
    if (!first) return null;
    let end = start, digits = 1;
    for (let next = start; next < lines.length && next - end <= 2; next = runEnd(lines, end, isBlank)) {
      const line = untab(lines[next]), match = line.match(ITEM);
      if (!match || !match[2] !== !first[2] || RULE.test(line)) break;
      // Models often indent a nested list by less than CommonMark asks.
      end = runEnd(lines, next + 1, (below) => isBlank(below) || indent(untab(below)) >= match[1].length + 2);
      while (isBlank(lines[end - 1])) end--;
      const rest = lines.slice(next + 1, end).map((below) => outdent(untab(below), match[0].length));
      items.push(el("li", { value: match[2] }, blocks([line.slice(match[0].length).replace(/^ +/, ""), ...rest], depth + 1)));
      digits = Math.max(digits, match[2]?.length ?? 0);
    }
    return [first[2] ? el("ol", { style: `--digits: ${digits}` }, items) : el("ul", {}, items), end];
  }

  function cells(line) {
    const found = [""];
    for (const [token] of line.trim().matchAll(/\\\||`[^`]*`|[^|\\`]+|[^]/g)) {
      if (token === "|") found.push("");
      else found[found.length - 1] += token;
    }
    return found.filter((cell, index) => cell || (index > 0 && index < found.length - 1)).map((cell) => cell.trim());
  }

  function startsTable(lines, start) {
    if (!lines[start].includes("|") || !lines[start + 1]?.includes("|")) return false;
    const dashes = cells(lines[start + 1]);
    return dashes.length === cells(lines[start]).length && dashes.length > 0 && dashes.every((cell) => /^:?-+:?$/.test(cell));
  }

  function table(lines, start) {
    if (!startsTable(lines, start)) return null;
    const end = runEnd(lines, start + 2, (line) => line.includes("|"));
    const styles = cells(lines[start + 1]).map((cell) => cell.endsWith(":") ? `text-align: ${cell[0] === ":" ? "center" : "end"}` : null);
    const row = (tag, line) => el("tr", {}, cells(line).map((cell, column) => el(tag, { style: styles[column] }, inline(cell))));
    const body = el("tbody", {}, lines.slice(start + 2, end).map((line) => row("td", line)));
    return [el("div", { class: "table" }, el("table", {}, el("thead", {}, row("th", lines[start])), body)), end];
  }

  function paragraph(lines, start) {
    const breaks = (line) => isBlank(line) || [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line));
    const end = runEnd(lines, start + 1, (line, index) => !breaks(line) && !startsTable(lines, index));
    if (end === start + 2 && /^={3,80}$/.test(lines[start + 1])) return [el("h3", {}, inline(lines[start])), end];
    return [el("p", {}, inline(lines.slice(start, end).join("\n"))), end];
  }

  function blocks(lines, depth) {
    if (depth > MAX_DEPTH) return [el("p", {}, lines.join("\n"))];
    const nodes = [];
    for (let position = 0; position < lines.length;) {
      let found;
      for (const read of [blank, fence, heading, rule, quote, list, table, paragraph]) found ||= read(lines, position, depth);
      nodes.push(found[0]);
      position = found[1];
    }
    return nodes;
  }

  window.markdownNodes = (text) => blocks(text.split(/\r?\n/), 0);
}
