// The page is a client of the server's LibreTranslate routes. Users' text only ever becomes text nodes.

const TYPING_PAUSE_MS = 250;
const RETRY_MS = 2000;
const PROGRESS_MS = 500;
const PASSING_STATUSES = [429, 502, 503, 504];

const element = (id) => document.getElementById(id);
const source = element("source");
const mirror = element("mirror");
const target = element("target");
const from = element("from");
const to = element("to");

let languages = [];
let links = []; // pairs of a source word's element and a target word's
let sourceWords = [];
let timer;
let request;
let settings;

// An error is "passing" if the same request may succeed later.
async function send(route, options) {
  const response = await fetch(route, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw Object.assign(new Error("The server cannot be reached."), { isPassing: true });
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  const message = reply.error ?? `The server answered ${response.status}.`;
  if (message.includes("API key")) element("key-field").hidden = false;
  throw Object.assign(new Error(message), { isPassing: PASSING_STATUSES.includes(response.status) });
}

async function call(route, options) {
  return (await send(route, options)).json();
}

function listItem(text) {
  const item = document.createElement("li");
  item.textContent = text;
  return item;
}

function direction() {
  return { source: from.value, target: to.value, api_key: element("key").value };
}

// Languages

function offer(select, codes, wanted) {
  const nameOf = (code) => languages.find((language) => language.code === code)?.name ?? code;
  select.replaceChildren(...codes.map((code) => new Option(code === "auto" ? "Detect" : nameOf(code), code)));
  if (codes.includes(wanted)) select.value = wanted;
}

function targetsOf(code) {
  const sources = languages.filter((language) => code === "auto" || language.code === code);
  return [...new Set(sources.flatMap((one) => one.targets.filter((other) => other !== one.code)))];
}

function offerTargets(wanted) {
  offer(to, targetsOf(from.value), wanted);
  element("swap").disabled = !targetsOf(to.value).includes(from.value);
}

// A browser may forbid storage. The page then only forgets the choice.
function rememberLanguages() {
  try {
    localStorage.setItem("languages", JSON.stringify([from.value, to.value]));
  } catch {}
}

function rememberedLanguages() {
  try {
    return JSON.parse(localStorage.getItem("languages")) ?? [];
  } catch {
    return [];
  }
}

function swap() {
  const oldSource = from.value;
  from.value = to.value;
  offerTargets(oldSource);
  rememberLanguages();
  source.value = target.textContent;
  translateSoon(0);
}

// Aligned words

// Fills a pane with text, in which each span becomes an element. Spans count code points, not UTF-16 units.
function showWords(pane, text, spans) {
  const characters = Array.from(text);
  const words = new Map();
  const content = new DocumentFragment();
  let position = 0;
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    if (start < position) continue;
    const word = document.createElement("span");
    word.textContent = characters.slice(start, end).join("");
    content.append(characters.slice(position, start).join(""), word);
    words.set(start, { word, start, end });
    position = end;
  }
  content.append(characters.slice(position).join(""));
  pane.replaceChildren(content);
  return words;
}

function showTranslation(text, translation, alignment) {
  const left = showWords(mirror, text, alignment.map((link) => link.slice(0, 2)));
  const right = showWords(target, translation, alignment.map((link) => link.slice(2)));
  links = alignment.map((link) => [left.get(link[0])?.word, right.get(link[2])?.word]);
  sourceWords = [...left.values()];
  element("copy").disabled = !translation;
}

function light(word) {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  for (const pair of links) {
    if (word && pair.includes(word)) pair.forEach((one) => one?.classList.add("lit"));
  }
}

function lightUnderPointer(event) {
  light(document.elementsFromPoint(event.clientX, event.clientY).find((one) => one.matches(".text > span")));
}

function lightAtCaret() {
  const caret = Array.from(source.value.slice(0, source.selectionStart)).length;
  light(sourceWords.find(({ start, end }) => start <= caret && caret <= end)?.word);
}

// Text

function translateSoon(pause) {
  clearTimeout(timer);
  request?.abort(); // this frees the server too
  mirror.textContent = source.value;
  links = [];
  sourceWords = [];
  light(null);
  target.ariaBusy = "true";
  element("copy").disabled = true;
  timer = setTimeout(translate, pause);
}

async function translate() {
  const text = source.value;
  const own = new AbortController();
  request = own;
  let reply = { translatedText: "" };
  let problem = "";
  try {
    if (Array.from(text).length > settings.charLimit) {
      const limit = settings.charLimit.toLocaleString("en");
      problem = `The text is over the limit of ${limit} characters. Shorten it, or send it as a file.`;
    } else if (text.trim()) {
      reply = await call("translate", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ q: text, alignments: true, unwrap: true, ...direction() }),
        signal: own.signal,
      });
    }
  } catch (error) {
    problem = error.message;
    if (error.isPassing && !own.signal.aborted) {
      problem += " The page keeps trying.";
      timer = setTimeout(translate, RETRY_MS);
    }
  }
  if (own.signal.aborted) return;
  showTranslation(text, reply.translatedText, reply.alignment ?? []);
  element("problem").textContent = problem;
  const warnings = reply.warnings ?? [];
  element("warnings").replaceChildren(...warnings.map((warning) => listItem(`Check this: ${warning}`)));
  target.parentElement.classList.toggle("doubtful", warnings.length > 0);
  target.ariaBusy = "false";
}

async function copy() {
  getSelection().selectAllChildren(target);
  // Browsers give the clipboard only to pages on localhost or HTTPS. Elsewhere the text is left selected.
  await navigator.clipboard?.writeText(target.textContent);
}

// Files

function showFailure(item, file, error) {
  item.textContent = `${file.name}: ${error.name === "AbortError" ? "Cancelled." : error.message}`;
  item.className = "failed";
}

function downloadLink(item, file, language, url) {
  const link = document.createElement("a");
  link.href = `download_file/${url.split("/").pop()}`; // relative, since a proxy may serve the page under a path
  link.textContent = `Download ${file.name} in ${language}`;
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    try {
      const response = await send(link.href);
      const saver = document.createElement("a");
      saver.href = URL.createObjectURL(await response.blob());
      saver.download = decodeURIComponent(response.headers.get("Content-Disposition").split("''").pop());
      saver.click();
    } catch (error) {
      showFailure(item, file, error);
    }
  });
  return link;
}

async function translateFile(file) {
  const item = listItem(`Translating ${file.name}…`);
  const bar = document.createElement("progress");
  const cancel = Object.assign(document.createElement("button"), { type: "button", textContent: "Cancel" });
  const own = new AbortController();
  cancel.addEventListener("click", () => own.abort());
  item.append(bar, cancel);
  element("files").append(item);

  const language = to.selectedOptions[0].text;
  const ticket = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...direction(), ticket })) body.append(name, value);
  body.append("file", file);
  const watcher = setInterval(async () => {
    const share = await call(`file_progress/${ticket}`).catch(() => 0);
    if (share) bar.value = share;
  }, PROGRESS_MS);
  try {
    const reply = await call("translate_file", { method: "POST", body, signal: own.signal });
    item.replaceChildren(downloadLink(item, file, language, reply.translatedFileUrl));
    if (reply.warnings) {
      const details = document.createElement("details");
      const summary = document.createElement("summary");
      summary.textContent = `Passages to check: ${reply.warnings.length}`;
      details.append(summary, ...reply.warnings.map(listItem));
      item.append(details);
    }
  } catch (error) {
    showFailure(item, file, error);
  } finally {
    clearInterval(watcher);
  }
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") Array.from(event.dataTransfer.files).forEach(translateFile);
}

// Start

function listen() {
  source.addEventListener("input", () => translateSoon(TYPING_PAUSE_MS));
  source.addEventListener("keyup", lightAtCaret);
  for (const pane of [source, target]) {
    pane.addEventListener("pointermove", lightUnderPointer);
    pane.addEventListener("pointerdown", lightUnderPointer);
    pane.addEventListener("mouseleave", () => light(null));
  }
  for (const select of [from, to]) {
    select.addEventListener("change", () => {
      offerTargets(to.value);
      rememberLanguages();
      translateSoon(0);
    });
  }
  element("key").addEventListener("change", () => translateSoon(0));
  element("swap").addEventListener("click", swap);
  element("copy").addEventListener("click", copy);
  element("choose").addEventListener("click", () => element("file").click());
  element("file").addEventListener("change", (event) => {
    Array.from(event.target.files).forEach(translateFile);
    event.target.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
}

async function start() {
  [languages, settings] = await Promise.all([call("languages"), call("frontend/settings")]);
  const [oldSource, oldTarget] = rememberedLanguages();
  const sources = languages.map((language) => language.code).filter((code) => targetsOf(code).length);
  const choices = sources.length > 1 ? [...sources, "auto"] : sources;
  offer(from, choices, oldSource ?? settings.language.source.code);
  offerTargets(oldTarget ?? settings.language.target.code);
  element("key-field").hidden = !settings.keyRequired;
  element("file").accept = settings.supportedFilesFormat.join(",");
  element("formats").textContent = settings.supportedFilesFormat.join("  ");
  listen();
  translateSoon(0); // text may have been typed meanwhile, or restored by the browser
}

start().catch((error) => {
  element("problem").textContent = error.message;
});
