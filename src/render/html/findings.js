"use strict";

const PAGE = 50;

// Text only: nothing that a finding holds is ever parsed as markup.
function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

const verdictOf = ([verdict]) => verdict ?? "error";

// Logs escape quotes and backslashes in many ways, so a search overlooks both.
const plain = (text) => text.replace(/["'\\]/g, "").toLowerCase();

function searchable(finding) {
  const [id, , rule, evidence, answers] = finding;
  const reasons = answers.flat().map(([, , words]) => words);
  return (finding.text ??= plain([id, rule, evidence, ...reasons].join("\n")));
}

// A merged duplicate has a row of its own, with the answers that stand for it.
const originals = ([ids, ...shared]) => ids.map((id, place) => [id, ...shared, place ? ids[0] : null]);

function matches(finding, wanted) {
  const [, label, , , answers] = finding;
  if (wanted.label && wanted.label !== (label ?? "none")) return false;
  const verdicts = (runs) => runs.flat().map(verdictOf);
  const chosen = () => verdicts(wanted.run ? [answers[wanted.run]] : answers);
  if (wanted.verdict && !chosen().includes(wanted.verdict)) return false;
  const tests = {
    missed: () => label === "TP" && chosen().includes("FP"),
    wrong: () => label && chosen().some((verdict) => verdict !== label && verdict !== "error"),
    split: () => new Set(verdicts(answers)).size > 1,
  };
  if (wanted.only && !tests[wanted.only]()) return false;
  return wanted.words.every((word) => searchable(finding).includes(word));
}

function addDetails(cell, [, , , evidence, answers, cut, mergedInto], runs) {
  if (mergedInto !== null) add(cell, "p", `This is a duplicate of ${mergedInto}, whose evidence and answers follow.`);
  if (evidence !== null) add(cell, "pre", evidence);
  if (cut) add(cell, "p", "The evidence is cut here. All of it is in the run's suite.jsonl.");
  const list = add(cell, "ul");
  answers.forEach((repeats, run) => {
    for (const answer of repeats) {
      const [, chance, words] = answer;
      const parts = [verdictOf(answer), chance === null ? "" : `P(FP) ${chance}%`, words];
      add(list, "li", `${runs[run].join(". ")}: ${parts.filter(Boolean).join(", ")}`);
    }
  });
}

function addRow(body, finding, runs) {
  const [id, label, rule, , answers] = finding;
  const row = add(body, "tr");
  const opener = add(add(row, "td", "", "pinned"), "button", id);
  add(row, "td", rule);
  add(row, "td", label ?? "-", "verdict");
  for (const repeats of answers) {
    const verdicts = [...new Set(repeats.map(verdictOf))];
    const isWrong = label && verdicts.some((verdict) => verdict !== label);
    const kind = label === "TP" && verdicts.includes("FP") ? "missed" : isWrong ? "wrong" : "";
    add(row, "td", verdicts.join("/"), `verdict ${kind}`);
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
  if (findings[0]?.[3] === null) return " This file has no evidence, so a search sees only ids and rules.";
  const cut = findings.filter((finding) => finding[5]).length;
  return cut ? ` The evidence of ${cut} is cut short here, and a search cannot see past the cut.` : "";
}

const FILTERS = ["search", "label", "run", "verdict", "only"];

document.querySelectorAll(".findings").forEach((section, number) => {
  const data = JSON.parse(section.querySelector("script").textContent);
  const [runs, findings] = [data.runs, data.findings.flatMap(originals)];
  const control = (name) => section.querySelector(`[name=${name}]`);
  const head = add(section.querySelector("thead"), "tr");
  add(head, "th", "Finding", "pinned");
  for (const name of ["Rule", "Label"]) add(head, "th", name);
  runs.forEach((names, run) => {
    add(head, "th", names.join(". "), "run");
    add(control("run"), "option", names.join(". ")).value = run;
  });

  let found = findings;
  let first = 0;
  const chosen = () => Object.fromEntries(FILTERS.map((name) => [name, control(name).value]));
  // Kept with the page's place in the history, so that Back restores filters and rows together.
  const remember = () => history.replaceState({ ...history.state, [number]: { ...chosen(), first } }, "");
  const show = (from) => {
    first = from;
    const body = section.querySelector("tbody");
    const page = found.slice(first, first + PAGE);
    body.replaceChildren();
    for (const finding of page) addRow(body, finding, runs);
    section.querySelector(".pager").hidden = found.length <= PAGE;
    section.querySelector(".pager span").textContent = `${first + 1} to ${first + page.length} of ${found.length}`;
    // A button that is disabled outright would lose the focus.
    control("previous").ariaDisabled = first === 0;
    control("next").ariaDisabled = first + PAGE >= found.length;
    remember();
  };
  const filter = (from) => {
    const wanted = { ...chosen(), words: plain(control("search").value).split(/\s+/).filter(Boolean) };
    found = findings.filter((finding) => matches(finding, wanted));
    section.querySelector("[role=status]").textContent =
      `${found.length} of ${findings.length} findings match. ` +
      "A wrong verdict is underlined, and a missed threat is boxed." +
      (wanted.words.length ? limitsOfSearch(findings) : "");
    show(from);
  };
  section.querySelector(".filters").oninput = () => filter(0);
  for (const [name, step] of [["previous", -PAGE], ["next", PAGE]]) {
    control(name).onclick = () => {
      if (control(name).ariaDisabled === "true") return;
      show(first + step);
      const status = section.querySelector("[role=status]");
      if (status.getBoundingClientRect().top < 0) status.scrollIntoView();
    };
  }
  addEventListener("hashchange", remember);
  const earlier = history.state?.[number];
  if (earlier) for (const name of FILTERS) control(name).value = earlier[name];
  filter(earlier?.first < findings.length ? earlier.first : 0);
});
