// Keeps the element `lists` current, faster while a job is under way. The server renders and
// escapes it. Only what differs is changed, so the focus, a selection and the scroll all stay.
(() => {
  const lists = document.getElementById("lists");
  const ANNOUNCE_MS = 5000, LATE_MS = 30000;
  const news = new Map();
  let held, timer, loading, announcedAt = -Infinity;

  function isSelected(node) {
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(node, true);
  }

  function remove(node) {
    const focused = node.contains(document.activeElement);
    if (isSelected(node) || (focused && (node.matches("tr") || node.querySelector("tr")))) {
      held ||= Boolean(node.textContent.trim());
      return;
    }
    if (focused) {
      // The link or button has no use any more, so Tab goes on from where it was.
      node.parentNode.tabIndex = -1;
      node.parentNode.focus({ preventScroll: true });
    }
    node.remove();
  }

  function update(node, fresh) {
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data === fresh.data) return;
      if (isSelected(node)) held ||= node.data.trim() !== fresh.data.trim();
      else node.data = fresh.data;
      return;
    }
    if (node.isEqualNode(fresh)) return;
    for (const { name } of [...node.attributes]) {
      if (!fresh.hasAttribute(name) && name !== "tabindex") node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    updateChildren(node, fresh);
  }

  // A node that stays is never moved, since moving it would drop its focus and selection.
  function updateChildren(parent, fresh) {
    const wanted = new Set([...fresh.children].map((child) => child.id));
    const old = [...parent.childNodes];
    for (const child of [...fresh.childNodes]) {
      const index = twinOf(child, old, wanted);
      if (index < 0) {
        parent.insertBefore(child, old[0] ?? null);
      } else {
        old.splice(0, index).forEach(remove);
        update(old.shift(), child);
      }
    }
    old.forEach(remove);
  }

  // By its id or else its kind, but never past a node that a later child will need.
  function twinOf(child, old, wanted) {
    if (child.id) return old.findIndex((node) => node.id === child.id);
    for (const [index, node] of old.entries()) {
      if (!node.id && node.nodeName === child.nodeName) return index;
      if (node.id ? wanted.has(node.id) : child.nodeType !== Node.ELEMENT_NODE) break;
    }
    return -1;
  }

  // The row in use stays where it is on the screen, and so does the top one of a scrolled list.
  function keepingPlace(change) {
    const top = (node) => node.getBoundingClientRect().top;
    const seen = [...lists.querySelectorAll("tr[id]")].filter((row) => top(row) > -1 && top(row) < innerHeight);
    const inUse = seen.find((row) => row.contains(document.activeElement) || isSelected(row));
    const anchor = inUse ?? (top(lists) < 0 ? seen[0] : undefined);
    const before = anchor && top(anchor);
    change();
    if (anchor?.isConnected && top(anchor) !== before) scrollBy(0, top(anchor) - before);
  }

  function announce(fresh) {
    for (const { id, dataset } of fresh.querySelectorAll("[data-news]")) {
      if (document.getElementById(id)?.dataset.news !== dataset.news) news.set(id, dataset.news);
    }
    if (!news.size || performance.now() - announcedAt < ANNOUNCE_MS) return;
    const more = news.size > 3 ? [`${news.size - 3} more changed`] : [];
    document.getElementById("news").textContent = [...[...news.values()].slice(0, 3), ...more].join(". ");
    news.clear();
    announcedAt = performance.now();
  }

  async function load() {
    const reply = await fetch(location.href);
    if (reply.status === 401 || new URL(reply.url).pathname === "/login") {
      lists.replaceChildren();
      location.replace(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
      return;
    }
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.getElementById("lists");
    announce(fresh);
    held = false;
    keepingPlace(() => update(lists, fresh));
    document.getElementById("held").hidden = !held;
  }

  async function refresh() {
    if (loading || document.hidden) return;
    clearTimeout(timer);
    loading = true;
    const started = performance.now();
    const stale = document.getElementById("stale");
    // A late request is not given up, as the server would go on with it beside the next one.
    timer = setTimeout(() => (stale.hidden = false), LATE_MS);
    stale.hidden = await load().then(() => true, () => false);
    clearTimeout(timer);
    loading = false;
    // A page that is slow to make is asked for less often.
    schedule(Math.min(4 * (performance.now() - started), 15000));
  }

  function schedule(least) {
    timer = setTimeout(refresh, Math.max(least, lists.querySelector("[data-busy]") ? 1000 : 4000));
  }

  document.addEventListener("visibilitychange", refresh);
  schedule(0);
})();
