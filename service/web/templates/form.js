// The form: uploads the tables as data sets, submits the problem's text, and shows each fault
// beside its field. A table is {name} with a `file` or an example's `url`, and then a `dataset`.
(() => {
  const byId = (id) => document.getElementById(id);
  const [form, fold, example, problem, picker] = ["certify", "new", "example", "problem", "table"].map(byId);
  const { job, tableMb, problemMb } = form.dataset;
  const MB = 2 ** 20;
  const draftKey = job ? `retry ${job}` : "draft";
  const setAside = new Map();
  let tables = [], chosen = "", ticket, busy = false, loading;

  class Refusal extends Error {
    constructor(faults) {
      super();
      this.faults = faults;
    }
  }

  function element(name, properties, ...children) {
    const made = Object.assign(document.createElement(name), properties);
    made.append(...children);
    return made;
  }

  // A browser may refuse storage, or have too little for a large problem. The form works without.
  function keep(storage, key, value) {
    try {
      window[storage].removeItem(key);
      if (value) window[storage].setItem(key, JSON.stringify(value));
    } catch {}
  }

  function kept(storage, key) {
    try {
      return JSON.parse(window[storage].getItem(key));
    } catch {
      return null;
    }
  }

  // An example's table must never stand in for the data of a problem that was pasted over it.
  function attached() {
    return tables.filter((table) => !table.url || problem.value.includes(table.name));
  }

  function draft() {
    const lasting = attached().filter((table) => table.dataset || table.url);
    return { problem: problem.value, tables: lasting.map(({ name, dataset, url }) => ({ name, dataset, url })) };
  }

  function changed() {
    ticket = null;
    keep("sessionStorage", draftKey, { ...draft(), chosen, unsent: true });
  }

  function fill(from) {
    problem.value = from.problem;
    tables = from.tables;
    show([]);
  }

  function listTables() {
    byId("attached").replaceChildren(...attached().map((table) => {
      const remove = element("button", { type: "button", className: "plain", ariaLabel: `Remove ${table.name}` }, "Remove");
      remove.onclick = () => {
        tables = tables.filter((other) => other !== table);
        listTables();
        changed();
        picker.focus();
      };
      const name = table.url ? element("a", { href: table.url, download: table.name }, table.name) : element("b", {}, table.name);
      return element("li", {}, "Attached: ", name, table.url ? ", the example’s made-up data " : " ", remove);
    }));
  }

  function selectLine(line) {
    const lines = problem.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    // A caret, not a selection, which the next key would overwrite. Focusing scrolls to it.
    const caret = start + Math.max(0, (lines[line - 1] ?? "").search(/\S/));
    problem.blur();
    problem.setSelectionRange(caret, caret);
    problem.focus();
  }

  function sentence({ text, line, login }) {
    const parts = text.split(/(?<![\w'])`([^`]*)`(?!\w)/).map((part, i) => (i % 2 ? element("code", {}, part) : part));
    if (line) parts.push(" ", element("button", { type: "button", className: "plain", onclick: () => selectLine(line) }, `Go to line ${line}`));
    if (login) parts.push(" ", element("a", { href: "/login", target: "_blank" }, "Log in, in a new tab"));
    return element("p", {}, ...parts);
  }

  function show(faults, focus = true) {
    for (const field of ["problem", "table", "send"]) {
      const own = faults.filter((fault) => fault.field === field);
      byId(`${field}-faults`).replaceChildren(...own.map(sentence));
      if (field !== "send") byId(field).ariaInvalid = own.length ? "true" : null;
    }
    for (const table of tables) table.faulty = faults.some((fault) => fault.table === table.name);
    listTables();
    if (!faults.length || !focus) return;
    if (faults[0].line) selectLine(faults[0].line);
    else byId(faults[0].field).focus();
    byId(`${faults[0].field}-faults`).scrollIntoView({ block: "nearest" });
  }

  // `blame` words what is wrong with the request itself. Any other trouble is shown at the button.
  async function ask(url, options, blame = (text) => ({ field: "problem", text })) {
    const trouble = (text, login) => new Refusal([{ field: "send", text: `${text} Your problem and tables are still here.`, login }]);
    const reply = await fetch(url, options).catch(() => {
      throw trouble("The service cannot be reached. Try again in a moment.");
    });
    if (reply.ok) return reply;
    // A proxy's own refusal is not JSON.
    const { faults, detail = `the server answered ${reply.status} ${reply.statusText}` } = await reply.json().catch(() => ({}));
    if (faults) throw new Refusal(faults);
    if (reply.status === 401) throw trouble("You are logged out.", true);
    if (reply.status === 413 || reply.status === 422) throw new Refusal([blame(detail)]);
    throw trouble(`Not submitted: ${detail}.`);
  }

  async function upload(table) {
    const blame = (text) => ({ field: "table", table: table.name, text: `${table.name}: ${text}` });
    const body = table.file ?? (await (await ask(table.url)).blob());
    await body.slice(0, 1).arrayBuffer().catch(() => {
      throw new Refusal([blame("the file has changed or moved since you chose it; attach it again")]);
    });
    if (body.size > tableMb * MB) {
      throw new Refusal([blame(`a table may have up to ${tableMb} MB; drop unneeded columns, or compress it with gzip`)]);
    }
    const headers = { "Content-Type": "application/octet-stream" };
    table.dataset = (await (await ask("/v1/datasets", { method: "POST", headers, body }, blame)).json()).id;
  }

  async function submit() {
    await loading;
    for (let table; (table = attached().find((each) => !each.dataset)); ) {
      byId("sending").textContent = `Uploading ${table.name}…`;
      await upload(table);
    }
    byId("sending").textContent = "Checking the problem…";
    const sent = draft(), body = new Blob([JSON.stringify(sent)]);
    keep("sessionStorage", draftKey, { ...sent, chosen, unsent: true });
    if (body.size > problemMb * MB) {
      throw new Refusal([{ field: "problem", text: `A problem may have up to ${problemMb} MB; attach its data as a table.` }]);
    }
    // Sent again after a lost reply, the same ticket gives the same job.
    ticket ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const headers = { "Content-Type": "application/json", "Idempotency-Key": ticket };
    const { id } = await (await ask("/jobs", { method: "POST", headers, body })).json();
    // The service keeps the problem, but not its comments, its lines or its files' names.
    keep("sessionStorage", `retry ${id}`, sent);
    keep("sessionStorage", draftKey, { ...sent, chosen });
    keep("localStorage", "folded", true);
    location.assign(`/jobs/${id}`);
  }

  function setBusy(value) {
    busy = value;
    // Not `disabled`, which would drop the keyboard's focus.
    byId("send").ariaDisabled = value ? "true" : null;
    byId("sending").textContent = "";
  }

  function report(error) {
    show(error.faults ?? [{ field: "send", text: `Not submitted: ${error.message}. Try again.` }]);
  }

  async function choose(name) {
    const fresh = setAside.get(name) ?? (name ? await (await ask(`/examples/${name}`)).json() : { problem: "", tables: [] });
    if (example.value !== name) return;
    setAside.set(chosen, { problem: problem.value, tables });
    chosen = name;
    fill(fresh);
    changed();
  }

  async function restoreJob() {
    const own = kept("sessionStorage", draftKey);
    const body = own && !own.unsent ? JSON.stringify(own) : "";
    const found = await (await ask(`/jobs/${job}/draft`, { method: "POST", body })).json();
    fill(own ?? found.draft);
    show(found.faults.map((fault) => (own?.unsent ? { ...fault, line: null } : fault)), Boolean(body));
    if (found.faults.length && byId("failure")) {
      byId("failure").replaceChildren(...found.faults.map(({ text }) => sentence({ text })));
    }
  }

  function restoreDraft() {
    const own = kept("sessionStorage", draftKey);
    const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
    const inUse = own?.problem && (own.unsent || cameBack);
    if (inUse) fill(own);
    else if (kept("localStorage", "folded")) fold.open = false;
    example.value = chosen = inUse ? own.chosen : "";
    fold.querySelector("summary").onclick = () => keep("localStorage", "folded", fold.open);
    example.onchange = () => (loading = choose(example.value).catch(report));
  }

  problem.oninput = () => {
    if (attached().length !== byId("attached").children.length) listTables();
    changed();
  };
  picker.onchange = () => {
    const added = [...picker.files].map((file) => ({ name: file.name, file }));
    const readsOne = problem.value.match(/\bfile["']?\s*:/g)?.length === 1;
    const stays = (table) => !readsOne && !table.faulty && !added.some(({ name }) => name === table.name);
    tables = [...attached().filter(stays), ...added];
    picker.value = ""; // or choosing the same file, once corrected, would go unnoticed
    picker.ariaInvalid = null;
    byId("table-faults").replaceChildren();
    listTables();
    changed();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    show([]);
    submit().catch((error) => {
      setBusy(false);
      report(error);
    });
  };
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    setBusy(false);
    ticket = null;
  });

  if (job) loading = restoreJob().catch(report);
  else restoreDraft();
})();
