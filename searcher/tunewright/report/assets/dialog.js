// All that the page holds about one trial.

function showTrial({ trials, root }, opener) {
  const number = Number(opener.dataset.trial);
  const dialog = document.getElementById("trial");
  const details = trials.details.get(number);
  const row = trials.rowOf(number);
  const pairs = (row < 0 ? [] : trials.columns)
    .filter(({ role }) => role !== "trial" && !(details?.config && role === "parameter"))
    .filter(({ key }) => !(details?.error && key === "context note"))
    .map((column) => [column.name, trials.label(column, row)])
    .filter(([, label]) => label);
  dialog.querySelector("h2").textContent = `Trial ${number}`;
  dialog
    .querySelector("dl")
    .replaceChildren(...pairs.flatMap(([name, label]) => [element("dt", {}, name), element("dd", {}, label)]));
  for (const part of ["config", "error", "log"]) {
    dialog.querySelector(`.${part}`).hidden = !details?.[part];
    dialog.querySelector(`.${part} pre`).textContent = details?.[part] ?? "";
  }
  dialog.querySelector(".note").hidden = Boolean(details);
  dialog.querySelector(".note code").textContent = `tunewright logs ${root.dataset.folder} ${number}`;
  dialog.opener = opener;
  dialog.showModal();
}
