// Names come from files and people, so they only ever become text. A card shows only what the server has replied, so a
// label that looks saved is saved.

const DIGITS = 9;
const FEWEST_TO_SCORE = 10;
const HINTS = {
  groups: "Name each group that shows one thing, and press Enter. Click a photo that does not belong to leave it out.",
  next: "These teach the model most. Correct the guesses that are wrong, then confirm the rest.",
  similar: "The photos that are most like the first.",
  review: "Correct what is wrong. Your photos and their folders stay as they are: corrections go into the list.",
  class: "The latest first.",
  these: "These are as they were before.",
};

const element = (id) => document.getElementById(id);
const copyOf = (id) => element(id).content.firstElementChild.cloneNode(true);
const figures = () => [...document.querySelectorAll("#sections figure")];
const photoOf = (figure) => Number(figure.dataset.photo);
const cardOf = (figure) => cards.get(photoOf(figure));
const selected = () => figures().filter((figure) => figure.classList.contains("selected"));
const isWorking = () => status.lookedAt < status.photos || !status.isReviewed || status.isGuessing;
const isOpen = (figure) => cardOf(figure).label.length === 0;

let status;
let place; // The view, and what it is of.
let cursor;
const cards = new Map();
let pending = Promise.resolve();

// Actions take turns, so that each key finds the screen as the one before has left it.
function inTurn(action) {
  pending = pending.then(action).catch((error) => {
    element("problem").textContent =
      `Not saved: ${error instanceof TypeError ? "vit label has stopped" : error.message}`;
  });
}

async function call(action, request = {}) {
  const body = JSON.stringify({ shown: figures().map(photoOf), ...request });
  const response = await fetch(action, { method: "POST", body });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  if (action !== "status") element("problem").textContent = "";
  status = reply.status;
  // Enter confirms the guesses that were seen, so none changes by itself.
  if (action !== "status") for (const card of reply.cards) cards.set(card.photo, card);
  return reply;
}

// With few classes each keeps its key. With many, the keys go to the likeliest for the photo at hand.
function keyedClasses() {
  const names = status.classes.map(([name]) => name);
  const likeliest = cursor ? cardOf(cursor).likeliest : [];
  return names.length > DIGITS && likeliest.length > 0 ? likeliest : names.slice(0, DIGITS);
}

// Classes that are digits are their own keys.
const keyOf = (name, index) => (status.classes.every(([each]) => /^\d$/.test(each)) ? name : `${index + 1}`);

function drawClasses() {
  const [keyed, sizes] = [keyedClasses(), new Map(status.classes)];
  const others = [...sizes.keys()].filter((name) => !keyed.includes(name)).sort();
  const rows = [...keyed, ...others].map((name, index) => {
    const row = copyOf("class");
    const [give, size, rename] = row.children;
    give.firstChild.textContent = index < keyed.length ? keyOf(name, index) : "";
    give.lastChild.textContent = name;
    give.title = name;
    size.textContent = sizes.get(name);
    give.onclick = (event) => inTurn(() => giveLabel(name, event.shiftKey));
    size.onclick = () => inTurn(() => show({ view: "class", name }));
    rename.onclick = () => renameClass(name);
    return row;
  });
  element("classes").replaceChildren(...rows);
}

function drawStatus() {
  const { photos, lookedAt, labelled, foreseen, foreseenRightly, hasSettled } = status;
  element("count").textContent = `${labelled.toLocaleString()} of ${photos.toLocaleString()} labelled`;
  const looking = status.isReviewed ? `Looking at the photos: ${lookedAt.toLocaleString()} so far` : "Checking labels";
  const doing = status.isGuessing ? "Guessing from the names" : looking;
  element("looking").textContent = isWorking() ? `${doing}…` : "";
  const score = `The model guessed ${foreseenRightly} of your last ${foreseen} answers.`;
  const verdict = hasSettled ? "More labels now change little." : "It asks about the hardest photos.";
  element("score").textContent = foreseen >= FEWEST_TO_SCORE ? `${score} ${verdict}` : "";
  if (hasSettled || labelled === photos) element("finish").open = true;
  const commands = status.commands.join("\n\n");
  if (element("commands").textContent !== commands) element("commands").textContent = commands;
  document.querySelector("[data-view=review]").hidden = !status.cameLabelled;
}

const isDoubted = ({ label, doubt }) => Boolean(doubt) && doubt !== label.join(";");

function captionOf({ label, suggested, doubt }) {
  const own = label.join("; ");
  if (own) return isDoubted({ label, doubt }) ? `${own}, or ${doubt}?` : `✓ ${own}`;
  return suggested.length > 0 && place.view !== "groups" ? `${suggested.join("; ")}?` : "";
}

function draw() {
  for (const figure of figures()) {
    figure.classList.toggle("saved", !isOpen(figure));
    figure.classList.toggle("doubted", isDoubted(cardOf(figure)));
    figure.lastChild.textContent = captionOf(cardOf(figure));
    figure.title = `${figure.lastChild.textContent}\n${cardOf(figure).path}`.trim();
  }
  element("undo").disabled = !status.canUndo;
  element("similar").disabled = !cursor;
  element("confirm").disabled = guesses().length === 0;
  element("names").replaceChildren(...status.classes.map(([name]) => new Option(name)));
  drawStatus();
  drawClasses();
}

function enlarge() {
  const [image, caption] = element("enlarged").children;
  image.src = `large/${photoOf(cursor)}`;
  caption.textContent = cardOf(cursor).path;
  element("enlarged").showModal();
}

function moveTo(figure, extending = false) {
  if (!extending) for (const each of selected()) each.classList.remove("selected");
  cursor = figure;
  if (!cursor) return element("enlarged").close();
  cursor.classList.add("selected");
  cursor.scrollIntoView({ block: "nearest" });
  if (element("enlarged").open) enlarge();
}

function onClick(figure, event) {
  if (place.view === "groups") return figure.classList.toggle("left-out");
  const all = figures();
  const ends = [all.indexOf(cursor), all.indexOf(figure)];
  if (event.shiftKey) for (const each of all.slice(Math.min(...ends), Math.max(...ends) + 1)) moveTo(each, true);
  moveTo(figure, event.shiftKey || event.ctrlKey || event.metaKey);
  drawClasses();
}

function figureFor(photo) {
  const figure = copyOf("card");
  figure.dataset.photo = photo;
  figure.firstChild.src = `small/${photo}`;
  figure.onclick = (event) => onClick(figure, event);
  figure.ondblclick = () => cursor && enlarge();
  return figure;
}

function sectionFor({ title, photos }) {
  const section = copyOf("section");
  const [heading, form, grid] = section.children;
  heading.textContent = title;
  grid.append(...photos.map(figureFor));
  form.hidden = place.view !== "groups";
  form.onsubmit = (event) => {
    event.preventDefault();
    const label = form.firstChild.value.trim();
    const members = [...grid.children].filter((figure) => !figure.classList.contains("left-out"));
    const next = section.nextElementSibling?.querySelector("input");
    next?.focus();
    inTurn(async () => {
      if (label) await save(members, () => label);
      const canGuess = status.classes.length > 1;
      if (!next) await show({ view: canGuess ? "next" : "groups" }, !canGuess);
    });
  };
  return section;
}

async function show(wanted, passingOver = false) {
  const passed = passingOver ? figures().filter(isOpen).map(photoOf) : [];
  const { sections } = await call("show", { ...wanted, passed });
  place = wanted;
  element("sections").className = place.view;
  element("sections").replaceChildren(...sections.map(sectionFor));
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.view === place.view;
  const isWaiting = place.view === "review" ? !status.isReviewed : status.lookedAt < status.photos;
  const nothing = isWaiting ? "Still looking at the photos…" : "There is nothing more here.";
  element("hint").textContent = figures().length > 0 ? HINTS[place.view] : nothing;
  document.activeElement.blur();
  moveTo(place.view === "groups" ? undefined : figures()[0]);
  if (place.view === "groups") document.querySelector("#sections input")?.focus();
  scrollTo(0, 0);
  draw();
}

async function save(some, labelOf, confirmed = false) {
  const answers = some.map((figure) => ({ photo: photoOf(figure), label: labelOf(cardOf(figure)), confirmed }));
  await call("answer", { answers });
  draw();
}

async function giveLabel(name, asTag = false) {
  if (!cursor) return;
  const toggled = ({ label }) => (label.includes(name) ? label.filter((tag) => tag !== name) : [...label, name]);
  await save(selected(), (card) => (asTag ? toggled(card).join(";") : name));
  if (asTag || !name) return;
  if (place.view === "next" && !figures().some(isOpen)) return show(place);
  const all = figures();
  moveTo(all[all.indexOf(selected().at(-1)) + 1] ?? cursor);
  drawClasses();
}

const guesses = () =>
  place.view === "groups" ? [] : figures().filter((figure) => isOpen(figure) && cardOf(figure).suggested.length > 0);

async function confirmGuesses() {
  if (guesses().length === 0) return;
  await save(guesses(), (card) => card.suggested.join(";"), true);
  await show({ view: "next" });
}

function showOthers() {
  const isPaged = place.view === "review" || place.view === "class";
  if (isPaged) return show({ ...place, page: figures().length > 0 ? (place.page ?? 0) + 1 : 0 });
  return place.view === "next" || place.view === "groups" ? show(place, true) : show({ view: "next" });
}

// What was answered on an earlier screen comes back into view.
async function undo() {
  const { undone } = await call("undo");
  const shown = figures().map(photoOf);
  if (undone.every((photo) => shown.includes(photo))) draw();
  else await show({ view: "these", photos: undone });
}

function renameClass(from) {
  const to = prompt("A new name, or another class to merge it with", from);
  if (to && to !== from) inTurn(() => call("rename", { from, to }).then(draw));
}

function step(key, extending) {
  const all = figures();
  const columns = getComputedStyle(cursor.parentElement).gridTemplateColumns.split(" ").length;
  const distance = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  moveTo(all[all.indexOf(cursor) + distance] ?? cursor, extending);
  drawClasses();
}

const showSimilar = () => cursor && show({ view: "similar", photo: photoOf(cursor) });

function actionFor({ key, code, shiftKey, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey) return key === "z" ? undo : undefined;
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
  const name = () => keyedClasses().find((each, index) => keyOf(each, index) === digit);
  if (digit) return () => name() && giveLabel(name(), shiftKey);
  if (key.startsWith("Arrow")) return () => cursor && step(key, shiftKey);
  const toggleEnlarged = () => (element("enlarged").open ? element("enlarged").close() : cursor && enlarge());
  const actions = { Enter: confirmGuesses, Backspace: undo, Delete: () => giveLabel(""), " ": toggleEnlarged };
  return { ...actions, "/": showSimilar, ".": showOthers }[key];
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  const pressesButton =
    event.target.matches(":is(button, summary):focus-visible") && ["Enter", " "].includes(event.key);
  const undoes = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.value;
  if ((event.target.matches("input") && !undoes) || pressesButton) return;
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) inTurn(action);
  } else if (/^\p{L}$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    element("enlarged").close();
    element("name").focus();
  }
});
// A button that kept the focus would take the next Enter.
addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
element("naming").onsubmit = (event) => {
  event.preventDefault();
  const name = element("name").value.trim();
  element("name").value = "";
  element("name").blur();
  if (name) inTurn(() => giveLabel(name));
};
element("enlarged").onclick = () => element("enlarged").close();
for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => inTurn(() => show({ ...tab.dataset }));
for (const [id, action] of Object.entries({ similar: showSimilar, undo, more: showOthers, confirm: confirmGuesses })) {
  element(id).onclick = () => inTurn(action);
}

async function followProgress() {
  if (!isWorking()) return;
  await call("status", { shown: [] });
  const awaitsGuesses =
    place.view === "next" && status.guessed > 0 && figures().every(isOpen) && guesses().length === 0;
  if (figures().length === 0) await show(place);
  else if (awaitsGuesses) await call("cards").then(draw);
  drawStatus();
}

inTurn(async () => {
  await call("status");
  if (status.cameLabelled) return show({ view: "review" });
  const canSuggest =
    status.isGuessing || status.guessed > 0 || status.classes.filter(([, size]) => size > 0).length > 1;
  return show({ view: canSuggest ? "next" : "groups" });
});
setInterval(() => inTurn(followProgress), 1500);
