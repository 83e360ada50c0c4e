// Behaviour that any page can ask for with a data attribute. The CSP allows no inline script.

function toast(text, level = "success") {
  const box = document.createElement("div");
  box.className = `alert alert-${level}`;
  box.textContent = text;
  box.addEventListener("click", () => box.remove());
  document.getElementById("toasts").append(box);
  setTimeout(() => box.remove(), level === "danger" ? 12000 : 4000);
}

function isTyping(event) {
  return Boolean(event.target.closest("input, textarea, select, [contenteditable]"));
}

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// While capturing, so that a menu which this same key closes is still seen as open.
function onEscape(handle) {
  addEventListener("keydown", (event) => {
    const covered = document.querySelector(".modal.show, .dropdown-menu.show, .offcanvas-lg.show");
    if (event.key === "Escape" && !covered && !isTyping(event)) handle();
  }, true);
}

document.addEventListener("toast", ({ detail }) => toast(detail.text, detail.level));
document.addEventListener("htmx:sendError", () => toast("SPARK cannot be reached.", "danger"));
const REFUSALS = {
  403: "You may not do that, or you have signed in again elsewhere. Reload the page.",
  404: "That is no longer there. It may have been deleted, or be in a vault that is closed to you.",
};
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) =>
  toast(REFUSALS[xhr.status] ?? `That did not work (${xhr.status}). Reload the page and try again.`, "danger"),
);

on("click", "[data-copy]", async (button) => {
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    toast("Copied.");
  } catch {
    prompt("Copy this:", button.dataset.copy); // There is no clipboard without HTTPS.
  }
});

on("click", "[data-confirm]", (button, event) => {
  if (!confirm(button.dataset.confirm)) event.preventDefault();
});

on("click", "[data-switch-theme]", () => {
  const root = document.documentElement.dataset;
  root.bsTheme = root.bsTheme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.bsTheme);
});

on("change", "[data-submit-on-change]", (input) => input.form.requestSubmit());

on("change", "[data-check-all]", (master) => {
  for (const box of document.getElementsByName(master.dataset.checkAll)) box.checked = master.checked;
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (!search || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (event.key === "?") {
    bootstrap.Modal.getOrCreateInstance("#keys").show();
  }
});
