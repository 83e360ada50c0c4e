// Not deferred, so that the page is never drawn in the wrong theme.
document.documentElement.dataset.bsTheme =
  localStorage.getItem("theme") ||
  (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
