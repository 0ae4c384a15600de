// Keeps the overview current. It patches the page in place, so focus, scroll and open tables stay.
"use strict";
{
  const INTERVAL_MS = 5000;
  const TIMEOUT_MS = 15000;
  const overview = document.getElementById("overview");
  const refreshing = document.getElementById("refreshing");

  const sameNode = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

  function patch(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
      return;
    }
    for (const name of old.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const {name, value} of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
  }

  // Nodes are never moved, as a moved one loses the focus. Parts that come and go have ids.
  function patchChildren(parent, freshParent) {
    let next = parent.firstChild;
    const dropUpTo = (end) => {
      while (next !== end) {
        const gone = next;
        next = next.nextSibling;
        gone.remove();
      }
    };
    for (const fresh of [...freshParent.childNodes]) {
      let match = next;
      while (fresh.id && match && !sameNode(match, fresh)) match = match.nextSibling;
      if (match && sameNode(match, fresh)) {
        dropUpTo(match);
        patch(match, fresh);
        next = match.nextSibling;
      } else {
        parent.insertBefore(fresh, next);
      }
    }
    dropUpTo(null);
  }

  function show(fresh) {
    const focused = overview.contains(document.activeElement) && document.activeElement;
    const href = focused && focused.getAttribute("href");
    const part = href && focused.closest("[id]");
    patchChildren(overview, fresh);
    // When rows shift, the focus follows its link.
    if (href && !(focused.isConnected && focused.getAttribute("href") === href)) {
      part.querySelector(`a[href="${CSS.escape(href)}"]`)?.focus({preventScroll: true});
    }
  }

  // Returns the id of the notice that says what went wrong, or null.
  async function refresh() {
    try {
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      const response = await fetch("?refresh", {redirect: "manual", signal});
      if (response.type === "opaqueredirect") return "logged-out";
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body;
      if (!response.ok || !fresh.querySelector("#health")) return "no-response";
      show(fresh);
      return null;
    } catch {
      return "no-response";
    }
  }

  function showNotice(noticeId) {
    for (const notice of document.querySelectorAll("#no-response, #logged-out")) {
      if (notice.hidden) notice.querySelector("[data-as-of]").textContent = overview.querySelector("#as-of time").textContent;
      notice.hidden = notice.id !== noticeId;
    }
    overview.classList.toggle("stale", Boolean(noticeId));
    document.title = `${noticeId ? "Out of date" : overview.querySelector("#health h2").textContent} | Tickbook`;
  }

  async function tick() {
    if (refreshing.checked) showNotice(await refresh());
    setTimeout(tick, INTERVAL_MS);
  }

  refreshing.closest("label").hidden = false;
  setTimeout(tick, INTERVAL_MS);
}
