// Light or dark: as the system is set, until the user or a link chooses.

const DARK_SCHEME = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme = null;

function setTheme(theme) {
  chosenTheme = theme;
  document.documentElement.dataset.theme = theme ?? (DARK_SCHEME.matches ? "dark" : "light");
}

function switchTheme(scene) {
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  scene.restyle();
}
