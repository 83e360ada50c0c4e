// Polls the page's own address for its [data-live] fragment, and changes only what differs,
// so that focus, scroll, a selection and opened steps stay as they are.
(() => {
  const WATCHED = 3000;
  const UNWATCHED = 60000;
  let timer;

  function patch(old, fresh) {
    if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.name === "csrfmiddlewaretoken") return;
    // A step opens when it gains a reason to. Closing it is left to the reader.
    if (fresh.dataset?.opens && fresh.dataset.opens !== old.dataset.opens) old.open = true;
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }

  function patchAttributes(old, fresh) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
  }

  function patchChildren(old, fresh) {
    const wanted = new Set([...fresh.children].map((child) => child.id));
    const there = new Set([...old.children].map((child) => child.id));
    for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
    let next = old.firstChild;
    for (const child of [...fresh.childNodes]) {
      // An element with an id keeps its place, and what is new goes in before it.
      const stays = child.id && there.has(child.id);
      while (stays && next && next.id !== child.id) next = removed(next);
      if (!next || (!stays && (child.id || next.id))) {
        old.insertBefore(child, next);
      } else {
        const current = next;
        next = next.nextSibling;
        patch(current, child);
      }
    }
    while (next) next = removed(next);
  }

  function removed(node) {
    const following = node.nextSibling;
    node.remove();
    return following;
  }

  async function refresh(live) {
    const reply = await fetch(location.href, { headers: { "X-Poll": "1" }, redirect: "manual" });
    if (reply.status >= 500) return;
    if (!reply.ok) return location.reload(); // Signed out, or it is gone: let the page say so.
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    patch(live, fresh.body.firstElementChild);
    if (live.dataset.title) document.title = live.dataset.title;
    if (live.dataset.icon) document.querySelector("link[rel=icon]").href = live.dataset.icon;
  }

  function schedule(wait = document.hidden ? UNWATCHED : WATCHED) {
    const live = document.querySelector("[data-live]");
    clearTimeout(timer);
    if (!live) return;
    // A server that is restarting is no reason to stop.
    timer = setTimeout(() => refresh(live).catch(() => {}).finally(schedule), wait);
  }

  document.addEventListener("visibilitychange", () => document.hidden || schedule(0));
  schedule();
})();
