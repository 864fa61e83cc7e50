// The page's address holds the seeds, the length and the dropped concepts, so a reload or a link keeps them.
const DEFAULT_TOP = "50";
const MATCHES_AT_ONCE = 20;
let seeds, dropped;
// The request and the rows behind the table. The download is made from these, so it is always the list shown.
let shown = null;

const latest = {};
const byId = (id) => document.getElementById(id);
const title = ({ concept, name }) => `${concept} ${name}`.trim();
const repeated = (name, values) => [...values].map((value) => [name, value]);
const request = () => [...repeated("seed", seeds), ["top", byId("top").value]];

// Strings are appended as text, never as HTML.
function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// { rows, total } or { problem }; null if a later request overtook this one.
async function ask(path, query) {
  const ticket = (latest[path] = {});
  let answer;
  try {
    const response = await fetch(`api/${path}?${new URLSearchParams(query)}`);
    const body = await response.json().catch(() => ({}));
    answer = Array.isArray(body)
      ? { rows: body, total: Number(response.headers.get("X-Total-Count")) }
      : { problem: body.detail?.[0].msg ?? body.detail ?? `The request failed (status ${response.status}).` };
  } catch {
    answer = { problem: "The server does not answer. Is samgep mce serve still running?" };
  }
  return latest[path] === ticket ? answer : null;
}

function seedButton(row, text) {
  const onclick = () => {
    seeds.add(row.concept);
    dropped.delete(row.concept);
    recommend();
  };
  return element("button", [text], { onclick, title: "Add as a seed" });
}

async function search(top) {
  const q = byId("search").value.trim();
  latest.search = null;
  const answer = q ? await ask("search", { q, top }) : {};
  if (!answer) return;
  const { rows = [], total, problem = "" } = answer;
  const counted = total ? `Showing ${rows.length} of ${total.toLocaleString("en")}.` : "No concept matches.";
  byId("search-problem").textContent = problem;
  byId("found").textContent = answer.rows ? counted : "";
  byId("matches").replaceChildren(...rows.map((row) => element("li", [seedButton(row, title(row))])));
  byId("more").hidden = !(rows.length < total);
  byId("more").onclick = () => search(Math.min(2 * top, total));
}

function showSeeds(rows = []) {
  const chips = [...seeds].map((concept) => {
    const row = rows.find((row) => row.concept === concept) ?? { concept, name: "" };
    const remove = { ariaLabel: `Remove ${concept}`, onclick: () => seeds.delete(concept) && recommend() };
    return element("li", [element("button", [`${title(row)} ×`], remove)]);
  });
  byId("seeds").replaceChildren(...chips);
  byId("hint").hidden = seeds.size > 0;
  byId("size").hidden = seeds.size === 0;
}

function rememberChoices() {
  const choices = new URLSearchParams([...request(), ...repeated("drop", dropped)]);
  history.replaceState(null, "", seeds.size ? `#${choices}` : location.pathname);
  byId("result").hidden = !shown;
  if (!shown) return;
  const left = shown.rows.filter((row) => !row.seed && dropped.has(row.concept)).map((row) => row.concept);
  byId("download").href = `api/features.csv?${new URLSearchParams([...shown.query, ...repeated("drop", left)])}`;
  byId("kept").textContent = `(${shown.rows.length - left.length} concepts; ${left.length} dropped)`;
}

function line(row) {
  const keep = element("input", [], {
    type: "checkbox",
    ariaLabel: `Keep ${row.concept}`,
    checked: row.seed || !dropped.has(row.concept),
    disabled: row.seed,
    onchange: () => {
      dropped[keep.checked ? "delete" : "add"](row.concept);
      rememberChoices();
    },
  });
  const action = row.seed ? "seed" : seedButton(row, "Add");
  const cells = [keep, row.concept, row.name, row.near, row.similarity.toFixed(3), action];
  return element("tr", cells.map((cell) => element("td", [cell])));
}

async function recommend() {
  showSeeds(shown?.rows);
  rememberChoices();
  latest.recommend = null;
  const query = request();
  let answer = {};
  if (seeds.size && !byId("top").validity.valid) answer = { problem: byId("top").validationMessage };
  else if (seeds.size) answer = await ask("recommend", query);
  if (!answer) return;
  shown = answer.rows ? { query, rows: answer.rows } : null;
  byId("recommend-problem").textContent = answer.problem ?? "";
  byId("retry").hidden = !answer.problem;
  byId("ranked").replaceChildren(...(answer.rows ?? []).map(line));
  showSeeds(answer.rows);
  rememberChoices();
}

function readAddress() {
  const choices = new URLSearchParams(location.hash.slice(1));
  seeds = new Set(choices.getAll("seed"));
  dropped = new Set(choices.getAll("drop"));
  byId("top").value = choices.get("top") || DEFAULT_TOP;
  recommend();
}

byId("search").addEventListener("input", () => search(MATCHES_AT_ONCE));
byId("top").addEventListener("input", recommend);
byId("retry").addEventListener("click", recommend);
window.addEventListener("hashchange", readAddress);
readAddress();
