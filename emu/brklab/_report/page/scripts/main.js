// Starts the page. The scripts in this folder are joined into one module, in name order, so this
// one waits until all of them have been read.

// Browsers refuse an address that changes many times a second.
const LINK_DELAY = 300;

addEventListener("DOMContentLoaded", () => {
  const descriptions = JSON.parse(document.querySelector("#scenes").textContent);
  const [main, runs, go, totals] = ["main", "#runs", "#go", "#totals"].map((selector) =>
    document.querySelector(selector),
  );
  const foldButton = document.querySelector("[data-action=fold]");
  const openingRun = runs.selectedIndex;
  let [scene, linkTimer, requests] = [null, null, 0];

  async function showChosenRun(link = new URLSearchParams()) {
    const [description, request] = [descriptions[runs.selectedIndex], ++requests];
    scene = null;
    closeTotals();
    main.setAttribute("aria-busy", true);
    const contents = await Promise.all(description.sides.map((side) => unpack(side.packed)));
    if (request !== requests) return;
    scene = new Scene(
      description,
      contents.map((content) => new Run(content)),
      noteChange,
    );
    main.classList.toggle("paired", scene.panes.length > 1);
    main.replaceChildren(...scene.panes.map((pane) => pane.element));
    for (const pane of scene.panes) {
      listenToPointer(pane);
      pane.element.addEventListener("focusin", () => (pane.scene.active = pane));
    }
    foldButton.disabled = !description.axis.folds.length;
    scene.open();
    followLink(scene, link);
  }

  // A link to an earlier trace, under the same file name, keeps only its theme.
  function showLinkedRun() {
    const link = new URLSearchParams(location.hash.slice(1));
    const run = linkedIndex(link, "run", descriptions.length) ?? openingRun;
    const isStale = link.has("trace") && link.get("trace") !== descriptions[run].checksum;
    setTheme(linkedTheme(link) ?? chosenTheme);
    runs.selectedIndex = isStale ? openingRun : run;
    showChosenRun(isStale ? undefined : link);
  }

  function noteChange() {
    if (!scene) return;
    foldButton.setAttribute("aria-pressed", scene.folded);
    linkTimer ??= setTimeout(() => {
      linkTimer = null;
      if (scene) history.replaceState(null, "", linkOf(scene, runs.selectedIndex + 1, chosenTheme));
    }, LINK_DELAY);
  }

  function act(name, far) {
    if (!scene) return;
    ACTIONS[name](scene, far);
    scene.redraw();
  }

  function goToField() {
    if (!scene) return;
    go.setCustomValidity(goToTyped(scene, go.value));
    if (go.reportValidity()) go.blur();
  }

  for (const control of document.querySelectorAll("[data-action]")) {
    control.onclick = (event) => act(control.dataset.action, event.shiftKey);
  }
  onkeydown = (event) => {
    const name = KEYS[event.key.toLowerCase()];
    const typing =
      event.target.closest("input") ||
      document.querySelector("dialog[open]") ||
      (event.target === runs && /Up|Down/.test(event.key));
    if (!name || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act(name, event.shiftKey);
  };
  go.oninput = go.onblur = () => go.setCustomValidity("");
  go.onkeydown = ({ key }) => {
    if (key === "Enter") goToField();
    if (key === "Escape") go.blur();
  };
  document.querySelector("#go-button").onclick = goToField;
  totals.onclose = () => {
    if (scene && !totals.open) scene.totalsTab = null;
    noteChange();
  };
  onresize = () => scene?.restyle();
  document.querySelector("#verdict")?.addEventListener("toggle", onresize);
  DARK_SCHEME.onchange = () => {
    setTheme(chosenTheme);
    scene?.restyle();
  };
  runs.onchange = () => showChosenRun();
  onhashchange = showLinkedRun;
  // An address that was just followed must not be replaced before it is read.
  onpopstate = () => (linkTimer = clearTimeout(linkTimer));
  showLinkedRun();
});
