// A form that waits on another server says so, and is not sent twice.
on("submit", "form[data-busy]", (form, event) => {
  if (form.ariaBusy === "true") return event.preventDefault();
  form.ariaBusy = "true";
  if (event.submitter) event.submitter.textContent = form.dataset.busy;
});

// Going back must not find the form still waiting.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && document.querySelector("form[aria-busy=true]")) location.reload();
});
