// Keeps the list, the open message and the address in step.
(() => {
  const pane = document.getElementById("live-message");
  const rows = () => [...document.querySelectorAll(".live-row")];
  const openId = () => pane.querySelector("[data-message]")?.dataset.message;
  const openRow = () => rows().find((row) => row.dataset.id === openId());

  function markOpen() {
    document.querySelector(".live-row [aria-current]")?.removeAttribute("aria-current");
    openRow()?.querySelector(".subject").setAttribute("aria-current", "true");
    const address = new URL(location);
    if (openId()) address.searchParams.set("message", openId());
    else address.searchParams.delete("message");
    history.replaceState(null, "", address);
  }

  function close() {
    const link = openRow()?.querySelector(".subject");
    pane.replaceChildren();
    markOpen();
    link?.focus();
  }

  // A search's address holds only the filters that are set.
  document.getElementById("explorer-search")?.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
  if (!pane) return;

  document.addEventListener("htmx:afterSettle", ({ target }) => {
    markOpen();
    const fate = pane.querySelector(".fate");
    if (fate) openRow()?.querySelector(".fate").replaceWith(fate.cloneNode(true));
    if (target === pane) pane.querySelector("h2").focus();
  });
  on("click", "#close-message", close);
  onEscape(() => openId() && close());
})();
