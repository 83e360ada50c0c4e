// The list beside an open email.

const emailList = document.querySelector(".email-list");
const openRow = () => emailList.querySelector("[aria-current]");

emailList.scrollTop = (openRow()?.offsetTop ?? 0) - emailList.clientHeight / 3;

emailList.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  if (!detail.successful) return;
  openRow()?.removeAttribute("aria-current");
  target.setAttribute("aria-current", "true");
  // Turning the list's page keeps this email open.
  for (const link of document.querySelectorAll(".beside .pager a")) link.pathname = target.pathname;
});

onEscape(() => document.getElementById("close-email").click());
