"use strict";
const form = document.querySelector("form");
const rater = form.querySelector("#rater");
const questions = [...form.querySelectorAll("fieldset")];
const draft = `ray-amcl ${form.dataset.study}`;
const choice = (question) => question.querySelector(":checked")?.value;
const unanswered = () => questions.filter((question) => !choice(question));
let unsaved = false;
let current = -1; // the question that was last answered or reached

function record() {
  const answers = {};
  for (const question of questions.filter(choice)) {
    (answers[question.dataset.item] ??= {})[question.dataset.criterion] = choice(question);
  }
  const { format, study } = form.dataset;
  return { format: Number(format), study, rater: rater.value.trim(), saved: new Date(), answers };
}

// Other tabs share the draft, so all but what was `changed` here is first taken from it.
function synchronise(changed) {
  try {
    const kept = unsaved || changed === form ? null : JSON.parse(localStorage.getItem(draft));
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
  form.querySelector("#saved").textContent = "";
  synchronise(event.target);
});
// Enter on a choice or in the name's field would otherwise save.
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  synchronise(null);
  const file = new Blob([JSON.stringify(record(), null, 1)], { type: "application/json" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `answers-${rater.value.trim()}.json`;
  link.click();
  unsaved = false;
  const left = unanswered().length;
  const rest = left ? `${left} left: answer them and save again.` : "None is left: send that file.";
  const saved = `Saved ${questions.length - left} of ${questions.length} answers to your downloads`;
  form.querySelector("#saved").textContent = `${saved}, as ${link.download}. ${rest}`;
});
form.querySelector("#next").addEventListener("click", () => {
  const open = unanswered().find((each) => questions.indexOf(each) > current) ?? unanswered()[0];
  current = questions.indexOf(open);
  open.closest("section").scrollIntoView();
  open.elements[0].focus();
});
form.querySelector("#clear").addEventListener("click", () => {
  if (!confirm("Clear every answer from this page? Save them first if they are still needed.")) return;
  form.reset();
  synchronise(form);
  rater.focus();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("storage", () => synchronise(null));
synchronise(null);
