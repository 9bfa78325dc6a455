// The shop page. Text from the server is only ever assigned to textContent, so it stays text. URLs are relative, so the
// shop can live under any path.

const remembered = 20;
const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const money = (cents) => (cents / 100).toLocaleString("en", { style: "currency", currency: "EUR" });
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const form = $("#checkout");
const products = new Map(); // by SKU
const cards = new Map(); // by order ID
let orderIDs = JSON.parse(localStorage.getItem("orders") ?? "[]"); // newest first
let stream;

// The key changes only when the order does, so trying again after a lost answer cannot order twice.
let idempotencyKey = newKey();

async function call(path, options) {
  const response = await fetch(path, options);
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `the shop answered ${response.status}`);
  return body;
}

function report(problem) {
  $("#problem").textContent = problem;
  $("#problem").hidden = !problem;
}

function readForm() {
  const fields = Object.fromEntries(new FormData(form));
  return { ...fields, quantity: Number(fields.quantity), express: "express" in fields };
}

function showTotal() {
  const { sku, quantity } = readForm();
  const total = products.get(sku)?.priceCents * quantity;
  $("#place").textContent = total > 0 ? `Place order · ${money(total)}` : "Place order";
}

function showProduct(product) {
  const choice = copyOf("#product");
  $("input", choice).value = product.sku;
  $("input", choice).checked = products.size === 0;
  $("b", choice).textContent = product.name;
  $("span", choice).textContent = money(product.priceCents);
  $("#products").append(choice);
  products.set(product.sku, product);
}

function showStep(step, done, doneText, waitingText) {
  step.classList.toggle("done", done);
  step.textContent = done ? doneText : waitingText;
}

function showOrder(order) {
  if (!cards.has(order.id)) {
    cards.set(order.id, copyOf("#order"));
    $("#orders").replaceChildren(...orderIDs.flatMap((id) => cards.get(id) ?? []));
    $("#empty").hidden = true;
  }
  const card = cards.get(order.id);
  card.dataset.status = order.status;
  $(".what", card).textContent = `${order.quantity} × ${products.get(order.sku)?.name ?? order.sku}`;
  $(".express", card).hidden = !order.express;
  $(".total", card).textContent = money(order.totalCents);
  $(".recipient", card).textContent = `${order.customer}, ${order.address}`;
  showStep($(".billing", card), order.billed, "Billed", "Awaiting bill");
  showStep($(".shipping", card), order.status === "shipped", "Shipped", "Not shipped");
  $(".id", card).textContent = order.id;
  $(".tracking", card).textContent = order.trackingId ?? "";
  $(".label", card).href = `api/orders/${encodeURIComponent(order.id)}/label`;
  $(".label", card).hidden = !order.hasLabel;
}

function showConnection(live) {
  $("#connection").textContent = live ? "Live" : "Reconnecting…";
  $("#connection").classList.toggle("live", live);
}

// The stream starts with the present state of each order, so opening it anew loses nothing.
function watch() {
  stream?.close();
  if (orderIDs.length === 0) return;
  stream = new EventSource(`api/events?${new URLSearchParams(orderIDs.map((id) => ["order", id]))}`);
  stream.onmessage = (event) => showOrder(JSON.parse(event.data));
  stream.onopen = () => showConnection(true);
  stream.onerror = () => {
    showConnection(false);
    // The browser retries by itself, except after an error status, such as a proxy's.
    if (stream.readyState === EventSource.CLOSED) setTimeout(watch, 3000);
  };
}

form.addEventListener("input", () => {
  idempotencyKey = newKey();
  showTotal();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  $("#place").disabled = true;
  try {
    const order = await call("api/orders", {
      method: "POST",
      headers: { "Content-Type": "application/json", "Idempotency-Key": idempotencyKey },
      body: JSON.stringify(readForm()),
    });
    idempotencyKey = newKey();
    orderIDs = [order.id, ...orderIDs].slice(0, remembered);
    localStorage.setItem("orders", JSON.stringify(orderIDs));
    report("");
    showOrder(order);
    cards.get(order.id).scrollIntoView({ block: "nearest" });
    watch();
  } catch (error) {
    report(`Not confirmed: ${error.message}. It is safe to try again.`);
  } finally {
    $("#place").disabled = false;
  }
});

try {
  (await call("api/products")).forEach(showProduct);
  showTotal();
  $("#place").disabled = false;
  watch();
} catch (error) {
  report(`The catalog did not load: ${error.message}. Reload the page.`);
}
