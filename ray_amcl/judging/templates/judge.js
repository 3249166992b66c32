"use strict";
const find = (selector) => document.querySelector(selector);
const [welcome, form, field, notice] = ["#welcome", "#questions", "#rater", "#saved"].map(find);
const questions = [...form.querySelectorAll("fieldset")];
const { format, study } = form.dataset;
const prefix = `ray-amcl ${study}`;

// Each rater of this browser has a draft of their own, under the same key here and in localStorage.
const drafts = new Map();
const unsaved = new Set(); // the keys of those that closing the page would lose
let hasStorage = true;
let mine = null; // the key of whoever is rating in this tab
let current = -1; // the question that was last answered or reached

const choice = (draft, { dataset }) => draft.answers[dataset.item]?.[dataset.criterion];
const unanswered = (draft) => questions.filter((question) => !choice(draft, question));
const progress = (draft) => `${questions.length - unanswered(draft).length} of ${questions.length}`;
const folded = (name) => name.trim().normalize("NFKC").toLowerCase();

// Other tabs share the drafts, so they are read again before each use.
function load() {
  try {
    for (const key of hasStorage ? Object.keys(localStorage).sort() : []) {
      if (key.startsWith(prefix)) drafts.set(key, JSON.parse(localStorage.getItem(key)));
    }
  } catch {
    hasStorage = false;
  }
}

function store() {
  try {
    localStorage.setItem(mine, JSON.stringify(drafts.get(mine)));
  } catch {
    hasStorage = false;
    unsaved.add(mine);
  }
}

function show() {
  [welcome.hidden, form.hidden, notice.textContent] = [Boolean(mine), !mine, ""];
  if (!mine) return find("#known").replaceChildren(...[...drafts].map(continueButton));
  const draft = drafts.get(mine);
  for (const question of questions) {
    for (const input of question.elements) input.checked = input.value === choice(draft, question);
  }
  find("#who").textContent = draft.rater;
  find("output").value = progress(draft);
  find("#next").hidden = !unanswered(draft).length;
}

function continueButton([key, draft]) {
  const button = Object.assign(document.createElement("button"), { type: "button" });
  button.textContent = `Continue as ${draft.rater} (${progress(draft)})`;
  button.addEventListener("click", () => {
    rateAs(key);
    goToNext();
  });
  return button;
}

function rateAs(key) {
  [mine, current, field.value] = [key, -1, ""];
  show();
}

function goToNext() {
  const left = unanswered(drafts.get(mine));
  const open = left.find((each) => questions.indexOf(each) > current) ?? left[0];
  if (!open) return;
  notice.textContent = ""; // on a phone it would cover the question
  // Another conversation is read from its top. Within one, the replies stay in view where they can.
  const section = open.closest("section");
  if (section.contains(questions[current])) open.scrollIntoView({ block: "nearest" });
  else section.scrollIntoView();
  current = questions.indexOf(open);
  open.elements[0].focus({ preventScroll: true }); // or the browser would centre it
}

field.addEventListener("input", () => field.setCustomValidity(""));
welcome.addEventListener("submit", (event) => {
  event.preventDefault();
  load();
  const rater = field.value.trim();
  if ([...drafts.values()].some((draft) => folded(draft.rater) === folded(rater))) {
    field.setCustomValidity(`${rater} has already begun here. Continue, or give another name.`);
    return field.reportValidity();
  }
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-"); // tells namesakes apart
  drafts.set(`${prefix} ${id}`, { rater, id, answers: {} });
  rateAs(`${prefix} ${id}`);
  goToNext();
});
for (const button of form.querySelectorAll(".leave")) {
  button.addEventListener("click", () => rateAs(null));
}

for (const type of ["focusin", "input"]) {
  questions.forEach((question, index) => question.addEventListener(type, () => (current = index)));
}
form.addEventListener("input", ({ target }) => {
  load();
  const { item, criterion } = target.closest("fieldset").dataset;
  (drafts.get(mine).answers[item] ??= {})[criterion] = target.value;
  store();
  show();
});
find("#next").addEventListener("click", goToNext);
find("#save").addEventListener("click", () => {
  load();
  const draft = drafts.get(mine);
  const record = { ...draft, format: Number(format), study, saved: new Date() };
  const link = document.createElement("a");
  const file = new Blob([JSON.stringify(record, null, 1)], { type: "application/json" });
  link.href = URL.createObjectURL(file);
  // A browser renames a second file of one name, and the name shown would then be the older file's.
  const name = draft.rater.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-");
  const time = record.saved.toISOString().replace(/\D/g, "");
  link.download = `answers-${name}-${progress(draft).replaceAll(" ", "-")}-${time}.json`;
  link.click();
  unsaved.delete(mine);
  const left = unanswered(draft).length;
  const rest = left ? `${left} left: answer them and save again.` : "None is left: send that file.";
  notice.textContent = `Saved ${progress(draft)} answers to your downloads, as ${link.download}. ${rest}`;
});
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

function start() {
  const refresh = () => {
    load();
    show();
  };
  addEventListener("storage", refresh);
  refresh();
  welcome.inert = false;
}

// A file that reaches for localStorage before Chromium's main process has registered the page gets
// an empty one, which silently keeps nothing. That process grants locks, so wait for one.
welcome.inert = true;
Promise.resolve(navigator.locks?.request(prefix, () => {})).then(start, start);
