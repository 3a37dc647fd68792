// Follows a job until it ends, and leaves the page once its reader is logged out.
(() => {
  const byId = (id) => document.getElementById(id);
  const { id } = byId("job").dataset;
  const underWay = Boolean(byId("progress"));

  function showProgress({ status, progress }) {
    const stage = status === "queued" ? "waiting for its turn" : progress.stage;
    const words = `${stage[0].toUpperCase()}${stage.slice(1)}.`;
    // A screen reader says it again whenever it is set.
    if (byId("stage").textContent !== words) byId("stage").textContent = words;
    byId("progress").value = progress.fraction;
    Object.assign(byId("job").firstElementChild, { className: `badge ${status}`, textContent: status });
    document.title = document.title.replace(/\w+ · wmdp$/, `${status} · wmdp`);
  }

  // Whether there is more to wait for.
  async function look() {
    const reply = await fetch(`/v1/jobs/${id}?wait=0.5`, { signal: AbortSignal.timeout(30000) });
    if (reply.status === 401) {
      document.querySelector("main").replaceChildren();
      location.replace(`/login?${new URLSearchParams({ next: location.pathname })}`);
      return false;
    }
    byId("away").hidden = reply.ok;
    if (!reply.ok || !underWay) return true;
    const job = await reply.json();
    // In this page's place, so that Back does not lead forward again.
    if (job.ended_at) location.replace(location.pathname);
    else showProgress(job);
    return !job.ended_at;
  }

  async function follow() {
    const more = await look().catch(() => {
      byId("away").hidden = false;
      return true;
    });
    if (more) setTimeout(follow, underWay && byId("away").hidden ? 300 : 3000);
  }

  follow();
})();
