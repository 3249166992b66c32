"use strict";
const form = document.querySelector("form");
const rater = form.querySelector("#rater");
const questions = [...form.querySelectorAll("fieldset")];
const draft = `ray-amcl ${form.dataset.study}`;
const choice = (question) => question.querySelector(":checked")?.value;
const unanswered = () => questions.filter((question) => !choice(question));
const notice = form.querySelector("#saved");
const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");
let id = newId(); // tells two raters of one name apart
let unsaved = false;
let current = -1; // the question that was last answered or reached

function record() {
  const answers = {};
  for (const question of questions.filter(choice)) {
    (answers[question.dataset.item] ??= {})[question.dataset.criterion] = choice(question);
  }
  const { format, study } = form.dataset;
  return { format: Number(format), study, rater: rater.value.trim(), id, saved: new Date(), answers };
}

// Other tabs share the draft, so all but what was `changed` here is first taken from it.
function synchronise(changed) {
  try {
    const kept = unsaved || changed === form ? null : JSON.parse(localStorage.getItem(draft));
    id = kept?.id ?? id;
    if (kept && changed !== rater) rater.value = kept.rater;
    for (const question of questions.filter((each) => kept && !each.contains(changed))) {
      const chosen = kept.answers[question.dataset.item]?.[question.dataset.criterion];
      for (const input of question.elements) input.checked = input.value === chosen;
    }
    if (changed) localStorage.setItem(draft, JSON.stringify(record()));
  } catch {
    unsaved ||= Boolean(changed); // Storage is off, so closing the page would lose the answers.
  }
  form.querySelector("output").value = `${questions.filter(choice).length} of ${questions.length}`;
  form.querySelector("#next").hidden = !unanswered().length;
}

for (const type of ["focusin", "input"]) {
  questions.forEach((question, index) => question.addEventListener(type, () => (current = index)));
}
form.addEventListener("input", (event) => {
  notice.textContent = "";
  synchronise(event.target);
});
// Enter on a choice or in the name's field would otherwise save.
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  synchronise(null);
  const answers = record();
  const left = unanswered().length;
  const done = `${questions.length - left} of ${questions.length}`;
  const link = document.createElement("a");
  const file = new Blob([JSON.stringify(answers, null, 1)], { type: "application/json" });
  link.href = URL.createObjectURL(file);
  // A browser renames a second file of one name, and the name shown would then be the older file's.
  const name = answers.rater.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-");
  const time = answers.saved.toISOString().replace(/\D/g, "");
  link.download = `answers-${name}-${done.replaceAll(" ", "-")}-${time}.json`;
  link.click();
  unsaved = false;
  const rest = left ? `${left} left: answer them and save again.` : "None is left: send that file.";
  notice.textContent = `Saved ${done} answers to your downloads, as ${link.download}. ${rest}`;
});
form.querySelector("#next").addEventListener("click", () => {
  const open = unanswered().find((each) => questions.indexOf(each) > current) ?? unanswered()[0];
  if (!open) return;
  current = questions.indexOf(open);
  open.closest("section").scrollIntoView();
  open.elements[0].focus();
});
form.querySelector("#clear").addEventListener("click", () => {
  if (!confirm("Clear every answer from this page? Save them first if they are still needed.")) return;
  form.reset();
  [id, current, notice.textContent] = [newId(), -1, ""];
  synchronise(form);
  rater.focus();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

function start() {
  addEventListener("storage", () => {
    notice.textContent = "";
    synchronise(null);
  });
  synchronise(null);
  form.inert = false;
}

// A file that reaches for localStorage before Chromium's main process has registered the page gets
// an empty one, which silently keeps nothing. That process grants locks, so wait for one.
form.inert = true;
Promise.resolve(navigator.locks?.request(draft, () => {})).then(start, start);
