// All that the page holds about one trial.

function showTrial(trials, number) {
  const dialog = document.getElementById("trial");
  const details = trials.details.get(number);
  const row = trials.rowOf(number);
  const pairs = (row < 0 ? [] : trials.columns)
    .filter(({ role }) => role !== "trial" && !(details && role === "parameter"))
    .map((column) => [column.name, trials.label(column, row)])
    .filter(([, label]) => label);
  dialog.querySelector("h2").textContent = `Trial ${number}`;
  dialog
    .querySelector("dl")
    .replaceChildren(...pairs.flatMap(([name, label]) => [element("dt", {}, name), element("dd", {}, label)]));
  for (const part of ["config", "log"]) {
    dialog.querySelector(`.${part}`).hidden = !details?.[part];
    dialog.querySelector(`.${part} pre`).textContent = details?.[part] ?? "";
  }
  dialog.querySelector(".note").hidden = Boolean(details);
  dialog.showModal();
}
