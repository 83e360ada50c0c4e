// An editor for formatted text, in front of the text area that holds its HTML.
// HTML with anything that it cannot write itself is edited as source, and never enters the page.

const KEPT = "p|div|b|strong|i|em|u|ul|ol|li";
const LINK = /^(https?:\/\/|mailto:|\{\{)/i;
const SIMPLE = new RegExp(`</?(${KEPT}|a|br)>|<a href="(https?://|mailto:|\\{\\{)[^"<>]*">`, "gi");

const isSimple = (html) => !html.replace(SIMPLE, "").includes("<");
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const formatField = () => document.getElementsByName("with.format")[0];

function htmlOf(node) {
  if (node.nodeType === Node.TEXT_NODE) return escaped(node.data.replaceAll("\u00a0", " "));
  const name = node.localName;
  const inner = [...node.childNodes].map(htmlOf).join("");
  if (name === "br") return "<br>";
  if (name === "a" && LINK.test(node.getAttribute("href")))
    return `<a href="${escaped(node.getAttribute("href")).replaceAll('"', "&quot;")}">${inner}</a>`;
  return KEPT.split("|").includes(name) ? `<${name}>${inner}</${name}>` : inner;
}

class FormattedText extends HTMLElement {
  connectedCallback() {
    [this.bar, this.page, this.source] = this.children;
    this.toggle = this.bar.querySelector("[data-source]");
    this.page.oninput = () => this.save([...this.page.childNodes].map(htmlOf).join(""));
    this.page.onblur = () => (this.caret = getSelection().rangeCount && getSelection().getRangeAt(0).cloneRange());
    this.page.ondrop = (event) => event.preventDefault();
    this.page.onpaste = (event) => {
      event.preventDefault();
      document.execCommand("insertText", false, event.clipboardData.getData("text/plain"));
    };
    this.bar.onmousedown = (event) => event.preventDefault(); // Keeps the selection.
    this.bar.onclick = ({ target }) => this.press(target.closest("button"));
    this.show(true);
  }

  show(formatted) {
    this.bar.hidden = formatField()?.value !== "html";
    formatted &&= !this.bar.hidden && isSimple(this.source.value);
    if (formatted) this.page.innerHTML = this.source.value;
    this.caret = null;
    this.page.hidden = !formatted;
    this.source.hidden = formatted;
    this.toggle.ariaPressed = String(!formatted);
    for (const button of this.bar.querySelectorAll("[data-command]")) button.disabled = !formatted;
  }

  save(value) {
    this.source.value = value === "<br>" ? "" : value;
    edited(this.source);
  }

  press(button) {
    const command = button?.dataset.command;
    if (button === this.toggle) {
      if (!isSimple(this.source.value)) toast("This HTML has more than simple formatting, so it stays as source.", "info");
      this.show(this.page.hidden);
    } else if (command === "createLink") {
      const address = prompt("Link to", "https://")?.trim();
      if (address) this.run(command, LINK.test(address) ? address : `https://${address}`);
    } else if (command) this.run(command);
  }

  run(command, value) {
    if (document.activeElement !== this.page) {
      this.page.focus();
      if (this.caret) getSelection().setBaseAndExtent(this.caret.startContainer, this.caret.startOffset, this.caret.endContainer, this.caret.endOffset);
    }
    document.execCommand(command, false, value);
  }

  formatChanged() {
    const { value } = this.source;
    if (!this.page.hidden) this.save(this.page.innerText);
    else if (formatField().value === "html" && !/<[a-z][^@<>]*>/i.test(value)) this.save(escaped(value).replaceAll("\n", "<br>"));
    this.show(true);
  }
}

customElements.define("formatted-text", FormattedText);
on("change", "[name='with.format']", () => document.querySelector("formatted-text")?.formatChanged());

// It comes before the panel's own handler, which would put the tag into the hidden text area.
document.addEventListener("click", (event) => {
  const chip = event.target.closest?.("[data-tag]");
  const box = chip && byId(tagButton().dataset.tagsFor).closest("formatted-text");
  if (!box || box.page.hidden) return;
  event.stopPropagation();
  closeTags();
  box.run("insertText", `{{${chip.dataset.tag}}}`);
}, true);
