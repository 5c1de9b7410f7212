// Brings the page to life: tables, tabs, copying and opening a trial.

const tables = new WeakMap();
let chosenTab = "run0";

function showChosenTab() {
  for (const tab of document.querySelectorAll("[data-tab]")) {
    tab.ariaPressed = tab.dataset.tab === chosenTab;
    document.getElementById(tab.dataset.tab).hidden = tab.dataset.tab !== chosenTab;
  }
}

async function fillTables() {
  for (const packed of document.querySelectorAll(".packed")) {
    const root = packed.nextElementSibling;
    if (!tables.has(root)) tables.set(root, new TrialTable(root));
    tables.get(root).show(await Trials.read(packed.dataset));
  }
}

async function copy(button) {
  const block = button.closest(".config").querySelector("pre");
  try {
    await navigator.clipboard.writeText(block.textContent);
    button.textContent = "Copied";
  } catch {
    // A page from another machine, without TLS, has no clipboard.
    getSelection().selectAllChildren(block);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-copy], [data-tab], [data-trial]");
  if (!source) return;
  if ("copy" in source.dataset) {
    copy(source);
  } else if (source.dataset.tab) {
    chosenTab = source.dataset.tab;
    showChosenTab();
  } else {
    const trials = tables.get(source.closest(".run").querySelector(".trials"))?.trials;
    if (trials) showTrial(trials, Number(source.dataset.trial));
  }
});

showChosenTab();
await fillTables();
