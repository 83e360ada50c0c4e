// The side panel: searching the actions, inserting tags, and suggestions that are slow to come.

const shownActions = () => [...editor.querySelectorAll(".palette .face:not([hidden])")];

function markFound(found) {
  for (const each of editor.querySelectorAll(".palette .face")) each.classList.toggle("found", each === found);
  found?.scrollIntoView({ block: "nearest" });
}

on("input", "#action-search", (box) => {
  const typed = box.value.trim().toLowerCase();
  for (const action of editor.querySelectorAll(".palette .face")) {
    const text = `${action.parentElement.ariaLabel} ${action.textContent}`.toLowerCase();
    action.hidden = !typed.split(/\s+/).every((word) => text.includes(word));
  }
  const shown = shownActions();
  const labelled = (how) => shown.find((each) => each.dataset.label.toLowerCase()[how](typed));
  markFound(typed ? (labelled("startsWith") ?? labelled("includes") ?? shown[0]) : null);
  byId("no-action").hidden = shown.length > 0;
});

on("keydown", "#action-search", (_, event) => {
  const found = editor.querySelector(".found");
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (step) markFound(shownActions()[shownActions().indexOf(found) + step] ?? found);
  if (event.key === "Enter") found?.click();
  if (step || event.key === "Enter") event.preventDefault();
});

const tagButton = () => editor.querySelector("[data-tags-for][aria-expanded=true]");
const edited = (input) => input.dispatchEvent(new Event("input", { bubbles: true }));

function closeTags() {
  byId("tags").hidden = true;
  tagButton()?.focus();
  tagButton()?.setAttribute("aria-expanded", "false");
}

on("click", "[data-tags-for]", (button) => {
  const wasOpen = button === tagButton();
  closeTags();
  if (wasOpen) return;
  const tags = byId("tags");
  button.setAttribute("aria-expanded", "true");
  button.parentElement.append(tags);
  tags.hidden = false;
  tags.classList.toggle("with-columns", "columns" in button.dataset);
  [...tags.querySelectorAll("button")].find((each) => each.offsetParent).focus();
});

// A tick box or a list cannot hold a tag, so it becomes text until the tag is deleted.
function asText(control) {
  if (!control.matches("select, [type=checkbox]")) return control;
  const { id, name } = control;
  const input = Object.assign(document.createElement("input"), { id, name, className: "form-control" });
  const remarks = byId(`${id}-remarks`);
  control.remove();
  remarks.before(input);
  return input;
}

on("click", "[data-tag]", (chip) => {
  const input = asText(byId(tagButton().dataset.tagsFor));
  closeTags();
  input.setRangeText(`{{${chip.dataset.tag}}}`, input.selectionStart, input.selectionEnd, "end");
  input.focus();
  edited(input);
});

on("click", "[data-append]", (chip) => {
  const input = byId(chip.dataset.to);
  const items = input.value.split(/[,;\n]/).map((each) => each.trim()).filter(Boolean);
  input.value = [...new Set([...items, chip.dataset.append])].join(input.rows ? "\n" : ", ");
  edited(input);
});

on("input", "[data-picks]", (input) => (byId(input.dataset.picks).checked = true));

let suggestionsAsked = 0;

async function suggest() {
  const lists = editor.querySelectorAll("datalist[data-slow]");
  if (!lists.length) return;
  const asked = ++suggestionsAsked;
  for (const list of lists) {
    list.dataset.asked = "";
    list.replaceChildren();
  }
  const drawn = await preview("suggest");
  for (const list of asked === suggestionsAsked ? lists : []) {
    const answer = drawn.getElementById(list.id);
    list.replaceChildren(...(answer?.children ?? []));
    if (answer?.dataset.failure) toast(answer.dataset.failure, "danger");
  }
}

for (const type of ["focusin", "pointerover"]) {
  on(type, "#panel [list]", (input) => input.list.matches("[data-slow]:not([data-asked])") && suggest());
}
on("change", "#panel select[name^='with.']", suggest);
