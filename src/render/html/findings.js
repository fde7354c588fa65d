"use strict";

const PAGE = 50;
// A printout has at most so many rows, and says if more match.
const PRINTED = 2000;

// Text only: nothing that a finding holds is ever parsed as markup.
function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

const verdictOf = ([verdict]) => verdict ?? "error";

// Wazuh stores a command with its <, > and & written as in HTML.
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": "", "&apos;": "", "&#39;": "" };

// Logs escape quotes and backslashes in many ways, so a search overlooks both.
const plain = (text) =>
  text.toLowerCase().replace(/&(?:\w+|#39);/g, (entity) => ENTITIES[entity] ?? entity).replace(/["'\\]/g, "");

// A merged duplicate has a row of its own, with its own host and time, and the answers that stand for it.
function originals([all, label, rule, evidence, answers, isCut]) {
  const shared = { label, rule, evidence, answers, isCut };
  return all.map(([id, host, time, decisions], place) => {
    return { id, host, time, decisions, shared, mergedInto: place ? all[0][0] : null };
  });
}

function hasWord({ id, host, time, shared }, word) {
  const reasons = () => shared.answers.flat().map(([, , words]) => words);
  shared.text ??= plain([shared.rule, shared.evidence, ...reasons()].join("\n"));
  return shared.text.includes(word) || plain([id, host, time].join("\n")).includes(word);
}

function matches(finding, wanted) {
  const { label, answers } = finding.shared;
  if (wanted.label && wanted.label !== (label ?? "none")) return false;
  const ofChosenRuns = (runs) => (wanted.run ? [runs[wanted.run]] : runs);
  const verdicts = (runs) => runs.flat().map(verdictOf);
  const chosen = () => verdicts(ofChosenRuns(answers));
  if (wanted.verdict && !chosen().includes(wanted.verdict)) return false;
  if (wanted.action && !ofChosenRuns(finding.decisions).some((decision) => decision?.[0] === wanted.action)) return false;
  const tests = {
    missed: () => label === "TP" && chosen().includes("FP"),
    wrong: () => label && chosen().some((verdict) => verdict !== label && verdict !== "error"),
    split: () => new Set(verdicts(answers)).size > 1,
  };
  if (wanted.only && !tests[wanted.only]()) return false;
  return wanted.words.every((word) => hasWord(finding, word));
}

function addDetails(cell, { mergedInto, decisions, shared }, runs) {
  const box = add(cell, "div");
  if (mergedInto !== null) {
    add(box, "p", `This is a duplicate of ${mergedInto}, whose evidence and answers follow. Its own host and time are in its row.`);
  }
  if (shared.evidence !== null) add(box, "pre", shared.evidence);
  if (shared.isCut) add(box, "p", "The evidence is cut here. All of it is in the run's suite.jsonl.");
  const list = add(box, "ul");
  shared.answers.forEach((repeats, run) => {
    for (const answer of repeats) {
      const [, chance, words] = answer;
      const decided = decisions[run] && `${decisions[run][0]} (${decisions[run][1]})`;
      const parts = [verdictOf(answer), chance === null ? "" : `P(FP) ${chance}%`, decided, words];
      add(list, "li", `${runs[run].join(". ")}: ${parts.filter(Boolean).join(", ")}`);
    }
  });
}

// Each column has a title and the text of a finding's cell, by which it also sorts. One with no text is left out.
function columnsOf(findings, runs) {
  const columns = [
    { title: "Finding", text: ({ id }) => id, className: "pinned" },
    { title: "Rule", text: ({ shared }) => shared.rule, className: "rule" },
    { title: "Host", text: ({ host }) => host, className: "rule" },
    { title: "Time, UTC", text: ({ time }) => time?.replace("T", " ").replace("Z", "") },
    { title: "Label", text: ({ shared }) => shared.label, className: "verdict" },
  ];
  runs.forEach((names, run) => {
    const verdicts = ({ shared }) => [...new Set(shared.answers[run].map(verdictOf))];
    const flag = (finding) => {
      const { label } = finding.shared;
      if (label === "TP" && verdicts(finding).includes("FP")) return "missed";
      return label && verdicts(finding).some((verdict) => verdict !== label) ? "wrong" : "";
    };
    columns.push({ title: names.join(". "), text: (finding) => verdicts(finding).join("/"), className: "verdict", flag });
    const title = runs.length > 1 ? `Action of ${names[0]}` : "Action";
    columns.push({ title, text: ({ decisions }) => decisions[run]?.[0], className: "verdict", isAction: true });
  });
  return columns.filter((column, place) => place === 0 || findings.some(column.text));
}

function addRow(body, finding, columns, runs) {
  const row = add(body, "tr");
  const opener = add(add(row, "td", "", "pinned"), "button", finding.id);
  for (const { text, className = "", flag } of columns.slice(1)) {
    add(row, "td", text(finding) || "-", `${className} ${flag?.(finding) ?? ""}`);
  }
  opener.ariaExpanded = "false";
  opener.onclick = () => {
    const opens = opener.ariaExpanded === "false";
    opener.ariaExpanded = String(opens);
    if (!opens) return row.nextSibling.remove();
    const cell = add(body.insertRow(row.sectionRowIndex + 1), "td", "", "details");
    cell.colSpan = row.cells.length;
    addDetails(cell, finding, runs);
  };
}

function limitsOfSearch(findings) {
  if (findings[0]?.shared.evidence === null) return " This file has no evidence, so a search sees only ids and rules.";
  const cut = findings.filter(({ shared }) => shared.isCut).length;
  return cut ? ` The evidence of ${cut} is cut short here, and a search cannot see past the cut.` : "";
}

const FILTERS = ["search", "label", "run", "verdict", "action", "only"];
const ORDER = new Intl.Collator("en", { numeric: true });

document.querySelectorAll(".findings").forEach((section, number) => {
  const data = JSON.parse(section.querySelector("script").textContent);
  const [runs, findings] = [data.runs, data.findings.flatMap(originals)];
  const columns = columnsOf(findings, runs);
  const control = (name) => section.querySelector(`[name=${name}]`);
  const status = section.querySelector("[role=status]");
  const body = section.querySelector("tbody");
  control("action").parentNode.hidden = !columns.some(({ isAction }) => isAction);
  runs.forEach((names, run) => (add(control("run"), "option", names.join(". ")).value = run));

  let found = findings;
  let first = 0;
  // The place of the column that the rows are sorted by, and 1 if they rise or -1 if they fall.
  let sorting = null;
  const chosen = () => Object.fromEntries(FILTERS.map((name) => [name, control(name).value]));
  // Kept with the page's place in the history, so that Back restores filters and rows together.
  const remember = () => history.replaceState({ ...history.state, [number]: { ...chosen(), first, sorting } }, "");
  const fill = (rows) => {
    body.replaceChildren();
    for (const finding of rows) addRow(body, finding, columns, runs);
  };
  const show = (from) => {
    first = from;
    const page = found.slice(first, first + PAGE);
    fill(page);
    section.querySelector(".pager").hidden = found.length <= PAGE;
    section.querySelector(".pager span").textContent = `${first + 1} to ${first + page.length} of ${found.length}`;
    // A button that is disabled outright would lose the focus.
    control("previous").ariaDisabled = first === 0;
    control("next").ariaDisabled = first + PAGE >= found.length;
    remember();
  };
  const head = add(section.querySelector("thead"), "tr");
  const filter = (from) => {
    const wanted = { ...chosen(), words: plain(control("search").value).split(/\s+/).filter(Boolean) };
    found = findings.filter((finding) => matches(finding, wanted));
    if (sorting) {
      const { text } = columns[sorting.column];
      found.sort((one, other) => sorting.sign * ORDER.compare(text(one) ?? "", text(other) ?? ""));
    }
    [...head.cells].forEach((cell, place) => {
      cell.ariaSort = place !== sorting?.column ? null : sorting.sign > 0 ? "ascending" : "descending";
    });
    status.textContent =
      `${found.length} of ${findings.length} findings match. ` +
      "A wrong verdict is underlined, and a missed threat is boxed." +
      (wanted.words.length ? limitsOfSearch(findings) : "");
    show(from);
  };
  columns.forEach(({ title, flag }, column) => {
    add(add(head, "th", "", column === 0 ? "pinned" : flag ? "run" : ""), "button", title).onclick = () => {
      sorting = { column, sign: sorting?.column === column ? -sorting.sign : 1 };
      filter(0);
    };
  });
  section.querySelector(".filters").oninput = () => filter(0);
  for (const [name, step] of [["previous", -PAGE], ["next", PAGE]]) {
    control(name).onclick = () => {
      if (control(name).ariaDisabled === "true") return;
      show(first + step);
      section.querySelector(".wide").scrollTop = 0;
      if (status.getBoundingClientRect().top < 0) status.scrollIntoView();
    };
  }
  addEventListener("beforeprint", () => {
    if (found.length > PAGE) fill(found.slice(0, PRINTED));
    if (found.length > PRINTED) status.textContent += ` Only the first ${PRINTED} are printed.`;
  });
  addEventListener("afterprint", () => found.length > PAGE && filter(first));
  addEventListener("hashchange", remember);
  const earlier = history.state?.[number];
  if (earlier) {
    for (const name of FILTERS) control(name).value = earlier[name];
    sorting = earlier.sorting;
  }
  filter(earlier?.first < findings.length ? earlier.first : 0);
});
