// Shows text from users and models. Strings only ever become text nodes, so none is parsed as HTML.
{
  /** `attributes` may hold properties too, such as `onclick`. Children may be nested lists; false and null are left out. */
  function el(tag, attributes, ...children) {
    const element = document.createElement(tag);
    for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
    for (const [name, value] of Object.entries(attributes ?? {})) {
      if (value === undefined || value === null) continue;
      if (/html$|^srcdoc$/i.test(name)) throw new Error(`el() does not set ${name}: pass text as a child`);
      if (name in element && name !== "list" && name !== "form") element[name] = value;
      else if (value !== false || name.includes("-")) element.setAttribute(name, value);
    }
    return element;
  }

  // Direction

  const RTL_SCRIPTS = ["Arab", "Hebr", "Syrc", "Thaa", "Nkoo", "Adlm", "Rohg", "Mand", "Samr"];
  const RTL_LETTER = new RegExp(RTL_SCRIPTS.map((script) => `\\p{Script=${script}}`).join("|"), "u");
  const CODE = /^[ \t]{0,12}(```|~~~)[^]*?(?:\1[`~]*\n?|(?![^]))|`[^`\n]+`/gm;
  // Chinese and Japanese have no spaces: a word is a letter or two.
  const WORD = /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]{1,2}|\p{L}(?:(?!\p{sc=Han})[\p{L}\p{M}]){0,50}/gu;

  /** The share of words that run right to left, leaving out code and addresses. NaN if there are none. */
  function rtlShare(text) {
    const words = text.replace(CODE, " ").replace(/https?:\/\/\S+/g, " ").match(WORD) ?? [];
    return words.filter((word) => RTL_LETTER.test(word)).length / words.length;
  }

  function languageDirection(lang) {
    try {
      const { script } = new Intl.Locale(lang.replaceAll("_", "-")).maximize();
      return script && (RTL_SCRIPTS.includes(script) ? "rtl" : "ltr");
    } catch {
      return undefined; // No language, or not a language tag.
    }
  }

  function direction(text, lang) {
    const share = rtlShare(text);
    // Not symmetric: Arabic borrows Latin names far more often than English borrows Arabic ones.
    if (share > 0.6) return "rtl";
    if (share < 0.3) return "ltr";
    return languageDirection(lang) ?? (share >= 0.5 ? "rtl" : "ltr");
  }

  // Characters that cannot be seen

  const NAMES = {
    0x0: "null", 0x7: "bell", 0x8: "backspace", 0x9: "tab", 0xa: "line feed", 0xb: "vertical tab", 0xc: "form feed",
    0xd: "carriage return", 0x1b: "escape", 0x7f: "delete", 0xad: "soft hyphen", 0x61c: "Arabic letter mark",
    0x200b: "zero width space", 0x200c: "zero width non-joiner", 0x200d: "zero width joiner",
    0x200e: "left-to-right mark", 0x200f: "right-to-left mark", 0x2028: "line separator", 0x2029: "paragraph separator",
    0x202d: "left-to-right override", 0x202e: "right-to-left override", 0x2060: "word joiner", 0xfeff: "byte order mark",
  };
  // Each matches a run of one character. Joiners and line ends belong in good text, so they are named
  // only where a mark holds nothing else; a zero-width space, which Khmer needs, in any mark.
  const NEVER_GOOD = /(?![\t\n\r])([\p{Cc}\p{Cs}\u202d\u202e])\1*/gu;
  const UNSEEN_IN_MARK = /(?![\t\n\r\u200c\u200d\ufe0f])([\p{Cc}\p{Cs}\p{DI}\p{Zl}\p{Zp}])\1*/gu;
  const UNSEEN = /([\p{Cc}\p{Cs}\p{Cf}\p{DI}\p{Zl}\p{Zp}])\1*/gu;

  function named(text, pattern) {
    const nodes = [];
    let done = 0;
    for (const { 0: run, 1: character, index } of text.matchAll(pattern)) {
      const code = character.codePointAt(0), count = run.length / character.length;
      const name = [`U+${code.toString(16).toUpperCase().padStart(4, "0")}`, NAMES[code], count > 1 && `×${count}`];
      const label = el("span", { class: "unseen", dir: "ltr" }, name.filter(Boolean).join(" "));
      nodes.push(text.slice(done, index), label, character === "\n" && "\n");
      done = index + run.length;
    }
    return [...nodes, text.slice(done)];
  }

  // The two views

  /** Where marks and code begin and end, in order. Python counts code points, and JavaScript halves of some. */
  function boundaries(text, marks) {
    const offsets = [0], found = new Map();
    if (marks.length) for (const character of text) offsets.push(offsets[offsets.length - 1] + character.length);
    const offset = (point) => offsets[Math.max(0, point)] ?? text.length;
    const at = (index) => found.get(index) ?? found.set(index, { opened: [], closed: [] }).get(index);
    for (const { start, end, label } of marks) {
      at(offset(start)).opened.push(label);
      at(offset(Math.max(start, end))).closed.push(label);
    }
    for (const { 0: code, 1: fence, index } of text.matchAll(CODE)) {
      at(index).code = el("span", { class: fence ? "fenced" : null, dir: "ltr" });
      at(index + code.length).codeEnds = true;
    }
    at(0);
    at(text.length);
    return [...found].sort(([a], [b]) => a - b);
  }

  function marked(piece, active, opens) {
    const labels = [];
    let depth = 0;
    for (const [label, count] of active) {
      depth += count;
      if (labels.push(label) === 10) break;
    }
    const attributes = { class: opens ? "opens" : null, title: labels.join(", "), "data-depth": Math.min(depth, 3) };
    return el("mark", attributes, named(piece, piece.replace(UNSEEN, "").trim() ? UNSEEN_IN_MARK : UNSEEN));
  }

  /** Every mark has a bar where it opens and its label where it closes, so none can hide another. */
  function rawView(text, marks) {
    const view = el("div", { class: "text-raw" }), active = new Map(), cuts = boundaries(text, marks);
    let parent = view;
    cuts.forEach(([index, { opened, closed, code, codeEnds }], number) => {
      for (const label of opened) active.set(label, (active.get(label) ?? 0) + 1);
      for (const label of closed) {
        active.set(label, active.get(label) - 1);
        if (!active.get(label)) active.delete(label);
        parent.append(el("span", { class: "mark-label", dir: "auto", "data-label": label }));
      }
      if (codeEnds) parent = view;
      if (code) parent = view.appendChild(code);
      const piece = text.slice(index, cuts[number + 1]?.[0]);
      if (!piece) return;
      for (const node of active.size ? [marked(piece, active, opened.length)] : named(piece, NEVER_GOOD)) {
        if (node) parent.append(node);
      }
    });
    return view;
  }

  /** Null if the text holds no Markdown. */
  function markdownView(text, dir) {
    const view = el("div", { class: "text-markdown" }, markdownNodes(text));
    if (view.textContent.replace(/\s/g, "") === text.replace(/\s/g, "")) return null;
    // A paragraph wholly in the other direction would have its full stop at the wrong end.
    for (const block of view.querySelectorAll(":scope > p, blockquote > p")) {
      const prose = [...block.childNodes].filter((node) => node.nodeName !== "CODE").map((node) => node.textContent);
      if (rtlShare(prose.join(" ")) === (dir === "rtl" ? 0 : 1)) block.dir = dir === "rtl" ? "ltr" : "rtl";
    }
    const walker = document.createTreeWalker(view, NodeFilter.SHOW_TEXT), faulty = [];
    while (walker.nextNode()) if (walker.currentNode.data.search(NEVER_GOOD) >= 0) faulty.push(walker.currentNode);
    for (const node of faulty) node.replaceWith(el("span", {}, named(node.data, NEVER_GOOD)));
    return view;
  }

  /**
   * `marks` are `{start, end, label}` in code points. `lang` is a language tag.
   * `words.raw` and `words.formatted` label the button that leads to each view.
   */
  function showText(text, { lang, marks = [], raw = false, words } = {}) {
    const dir = direction(text, lang), formatted = markdownView(text, dir);
    const box = el("div", { class: "text", dir, lang: languageDirection(lang) === dir ? lang.replaceAll("_", "-") : null });
    if (!formatted) {
      box.append(rawView(text, marks));
      return box;
    }
    const button = el("button", { type: "button", class: "text-toggle", dir: "auto" });
    let plain, showsRaw = raw || marks.length > 0;
    const view = () => {
      button.textContent = showsRaw ? words?.formatted ?? "Show formatted" : words?.raw ?? "Show raw text";
      return showsRaw ? plain ??= rawView(text, marks) : formatted;
    };
    button.onclick = () => {
      showsRaw = !showsRaw;
      box.firstChild.replaceWith(view());
    };
    box.append(view(), button);
    return box;
  }

  Object.assign(window, { el, showText, byId: (id) => document.getElementById(id) });
}
