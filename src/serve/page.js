// Names come from models and files, so they only ever become text.

const MOST_SCORES = 8;

const element = (id) => document.getElementById(id);
const copyOf = (id) => element(id).content.firstElementChild.cloneNode(true);
const number = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 4 });

async function call(path, body) {
  const key = element("key").value;
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  element("unlock").hidden = response.status !== 401;
  const reply = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the server's key." : reply.error);
  return reply;
}

function summaryOf({ task, classes }) {
  if (task === "regression") return `It estimates ${classes[0]}.`;
  const more = classes.length > MOST_SCORES ? ` and ${classes.length - MOST_SCORES} more` : "";
  return `It knows ${classes.slice(0, MOST_SCORES).join(", ")}${more}.`;
}

async function describeModel() {
  element("model").textContent = await call("info").then(summaryOf, (error) => error.message);
}

function headlineOf(answer) {
  if ("value" in answer) return number(answer.value);
  if ("labels" in answer) return answer.labels ? answer.labels.join(", ") || "No tags" : "Unsure";
  return answer.label ?? "Unsure";
}

function scoreRow({ label, probability }) {
  const row = copyOf("score");
  const [name, bar, share] = row.children;
  name.textContent = label;
  bar.value = probability;
  share.textContent = `${(100 * probability).toFixed(1)}%`;
  return row;
}

function show(card, answer) {
  card.querySelector("h2").textContent = headlineOf(answer);
  if (answer.unfamiliar) card.querySelector(".warning").textContent = "This is unlike all that the model was taught.";
  const scores = card.querySelector(".scores");
  if (answer.interval) scores.textContent = `${answer.interval.map(number).join(" to ")}, nine times in ten`;
  if (answer.top) scores.append(...answer.top.slice(0, MOST_SCORES).map(scoreRow));
  const heat = card.querySelector(".heat");
  heat.src = answer.heat_map;
  heat.parentElement.hidden = false;
}

async function classify(files) {
  for (const file of [...files]) {
    const card = copyOf("answer");
    const picture = card.querySelector(".picture");
    picture.addEventListener("error", () => picture.remove()); // Browsers show fewer formats than vit reads.
    picture.src = URL.createObjectURL(file);
    card.querySelector(".name").textContent = file.name;
    element("answers").prepend(card);
    try {
      show(card, await call("predict?explain=1", file));
    } catch (error) {
      card.querySelector("h2").textContent = "No answer";
      card.querySelector(".warning").textContent = error.message;
    }
  }
}

element("files").addEventListener("change", ({ target }) => {
  classify(target.files);
  target.value = "";
});
element("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  describeModel();
});
addEventListener("paste", (event) => classify(event.clipboardData.files));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") classify(event.dataTransfer.files);
  });
}
describeModel();
