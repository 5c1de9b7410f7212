// Brings the page to life: tables, tabs, copying and opening a trial.

const tables = new WeakMap();

// The address names the tab, alone or as the start of a section's id, so that it outlasts a reload.
function showChosenTab() {
  const tabs = [...document.querySelectorAll("[data-tab]")];
  const chosen = tabs.find((tab) => tab.dataset.tab === location.hash.slice(1).split("-")[0]) ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaPressed = tab === chosen;
    document.getElementById(tab.dataset.tab).hidden = tab !== chosen;
  }
}

async function readTrials(page) {
  return Promise.all([...page.querySelectorAll(".packed")].map((packed) => Trials.read(packed.dataset)));
}

function fillTables(trials) {
  document.querySelectorAll(".trials").forEach((root, at) => {
    if (!tables.has(root)) tables.set(root, new TrialTable(root));
    tables.get(root).show(trials[at]);
  });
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
    history.replaceState(null, "", `#${source.dataset.tab}`);
    showChosenTab();
  } else {
    const table = tables.get(source.closest(".run").querySelector(".trials"));
    if (table?.trials) showTrial(table, source);
  }
});

addEventListener("hashchange", showChosenTab);
showChosenTab();
fillTables(await readTrials(document));
