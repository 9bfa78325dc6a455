const [billing, toggle, dead] = ["billing", "switch", "dead"].map((id) => document.getElementById(id));
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

function show(state) {
  const waiting = state.waiting > 0 ? `, ${count(state.waiting, "order")} waiting` : "";
  billing.textContent = `Billing is ${state.billing ? "running" : "stopped"}${waiting}`;
  billing.classList.toggle("running", state.billing);
  toggle.textContent = state.billing ? "Stop billing" : "Start billing";
  toggle.value = state.billing ? "stop" : "start";
  toggle.hidden = false;
  dead.textContent = state.dead > 0 ? `${count(state.dead, "dead order")} to replay` : "";
}

async function ask(path, method) {
  try {
    const response = await fetch(path, { method });
    if (!response.ok) throw new Error(await response.text());
    show(await response.json());
  } catch (error) {
    billing.textContent = `No answer from the demo: ${error.message}`;
    billing.classList.remove("running");
  }
}

// Requests take turns, so that an old answer never replaces a newer one.
let last = Promise.resolve();
const inTurn = (path, method) => (last = last.then(() => ask(path, method)));

toggle.addEventListener("click", async () => {
  toggle.disabled = true;
  await inTurn(`billing/${toggle.value}`, "POST");
  toggle.disabled = false;
});

async function poll() {
  await inTurn("state", "GET");
  setTimeout(poll, 700);
}
poll();
