const seeds = new Map();
const latest = {};
const byId = (id) => document.getElementById(id);
const title = ({ concept, name }) => `${concept} ${name}`.trim();

// Strings are appended as text, never as HTML.
function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The rows (none if the request failed), or null if a later request overtook this one.
async function ask(path, query) {
  const ticket = (latest[path] = {});
  let rows = [];
  let problem = "";
  try {
    const response = await fetch(`api/${path}?${query}`);
    const body = await response.json();
    if (response.ok) rows = body;
    else problem = body.detail[0].msg ?? body.detail;
  } catch {
    problem = "The server does not answer. Is samgep mce serve still running?";
  }
  if (latest[path] !== ticket) return null;
  byId("problem").textContent = problem;
  return rows;
}

function addButton(row, text) {
  return element("button", [text], { onclick: () => seeds.set(row.concept, row) && recommend() });
}

async function search() {
  const q = byId("search").value.trim();
  const rows = await ask("search", new URLSearchParams({ q }));
  if (!rows) return;
  const items = rows.map((row) => element("li", [addButton(row, title(row))]));
  byId("matches").replaceChildren(...(items.length ? items : [element("li", ["No concept matches."])]));
}

async function recommend() {
  const chips = [...seeds.values()].map((row) => {
    const remove = { ariaLabel: `Remove ${row.concept}`, onclick: () => seeds.delete(row.concept) && recommend() };
    return element("li", [element("button", [`${title(row)} ×`], remove)]);
  });
  byId("seeds").replaceChildren(...chips);
  byId("hint").hidden = seeds.size > 0;
  byId("result").hidden = seeds.size === 0;
  if (!seeds.size || !byId("top").validity.valid) return;

  const query = new URLSearchParams([...seeds.keys()].map((seed) => ["seed", seed]));
  query.set("top", byId("top").valueAsNumber);
  byId("download").href = `api/features.csv?${query}`;
  const rows = await ask("recommend", query);
  if (!rows) return;
  const lines = rows.map((row) => {
    const cells = [row.concept, row.name, row.similarity.toFixed(3), row.seed ? "seed" : addButton(row, "Add")];
    return element("tr", cells.map((cell) => element("td", [cell])));
  });
  byId("ranked").replaceChildren(...lines);
}

byId("search").addEventListener("input", search);
byId("top").addEventListener("input", recommend);
