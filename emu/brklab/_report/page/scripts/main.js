// Starts the page. The scripts in this folder are joined into one module, in name order, so this
// one waits until all of them have been read.

addEventListener("DOMContentLoaded", () => {
  const descriptions = JSON.parse(document.querySelector("#scenes").textContent);
  const [main, runs, go] = ["main", "#runs", "#go"].map((selector) =>
    document.querySelector(selector),
  );
  const foldButton = document.querySelector("[data-action=fold]");
  const darkScheme = matchMedia("(prefers-color-scheme: dark)");
  let scene = null;

  async function showChosenRun() {
    const chosen = runs.selectedIndex;
    const description = descriptions[chosen];
    main.setAttribute("aria-busy", true);
    const contents = await Promise.all(description.sides.map((side) => unpack(side.packed)));
    if (chosen !== runs.selectedIndex) return;
    scene = new Scene(
      description,
      contents.map((content) => new Run(content)),
    );
    main.classList.toggle("paired", scene.panes.length > 1);
    main.replaceChildren(...scene.panes.map((pane) => pane.element));
    for (const pane of scene.panes) {
      listenToPointer(pane);
      pane.element.addEventListener("focusin", () => (pane.scene.active = pane));
    }
    foldButton.disabled = !description.axis.folds.length;
    foldButton.setAttribute("aria-pressed", true);
    scene.open();
  }

  function act(name, far) {
    if (!scene) return;
    ACTIONS[name](scene, far);
    foldButton.setAttribute("aria-pressed", scene.folded);
    scene.redraw();
  }

  for (const control of document.querySelectorAll("[data-action]")) {
    control.onclick = (event) => act(control.dataset.action, event.shiftKey);
  }
  onkeydown = (event) => {
    const name = KEYS[event.key.toLowerCase()];
    const typing =
      event.target.closest("input, dialog") || (event.target === runs && /Up|Down/.test(event.key));
    if (!name || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act(name, event.shiftKey);
  };
  go.oninput = () => go.setCustomValidity("");
  go.onkeydown = ({ key }) => {
    if (key !== "Enter" || !scene) return;
    go.setCustomValidity(goToTyped(scene, go.value));
    if (go.reportValidity()) go.blur();
    scene.redraw();
  };
  onresize = () => scene?.restyle();
  darkScheme.onchange = () => setTheme(scene, darkScheme.matches);
  runs.onchange = showChosenRun;

  setTheme(scene, darkScheme.matches);
  runs.selectedIndex = Math.max(
    descriptions.findIndex(({ flagged }) => flagged),
    0,
  );
  showChosenRun();
});
