// The list of episodes with its filters, and the one that is open.

const PAGE = 100;
const toolsOf = (episode) => episode.steps.flatMap((step) => step.calls.map((call) => call.tool));
const FILTERS = {
  source: (episode) => [episode.source.name],
  family: (episode) => [episode.task.family],
  outcome: (episode) => [episode.outcome, episode.cause],
  tool: toolsOf,
};
const CONTROLS = ["search", ...Object.keys(FILTERS)];
const NOTHING_OPEN = { episode: "", in: "", step: "" };
const CLEARED = { ...Object.fromEntries(CONTROLS.map((id) => [id, ""])), ...NOTHING_OPEN };

const buttons = [];
let matches = []; // Each is a list of the episodes of one group that went just the same way.
let shown = {};

function searchable(episode) {
  const { id, task, answer, outcome, cause, steps } = episode;
  const ofStep = (step) => [step.text, step.error, step.feedback, ...step.calls.map((call) => call.result)];
  episode.text ??= [id, task.query, task.family, task.gold, answer, outcome, cause, ...steps.flatMap(ofStep)]
    .join("\n")
    .toLowerCase();
  return episode.text;
}

// Groups with both outcomes come first, and among them the latest source's.
function foldTwins(found) {
  const way = (episode) => [episode.group, episode.answer, ...episode.steps.map((step) => step.key)].join();
  const isMixed = (episode) => groups.get(episode.group).some((other) => other.outcome !== episode.outcome);
  const rank = ([episode]) => isMixed(episode) * sources.length + sources.indexOf(episode.source);
  const ranked = [...groupBy(found, way).values()].map((twins) => [rank(twins), twins]);
  return ranked.sort(([a], [b]) => b - a).map(([, twins]) => twins);
}

// Each checkpoint's attempt at a query has the same id, so the address also says whose it is.
function openEpisode(episode, { step = "", replace = false } = {}) {
  const source = episode.source.name === byId("source").value ? "" : episode.source.name;
  go("episodes", { episode: episode.id, in: source, step }, { replace });
}

function listMore(count = PAGE) {
  for (const [episode, ...twins] of matches.slice(buttons.length, buttons.length + count)) {
    const facts = dotted(
      episode.score !== null && `score ${short(episode.score)}`,
      episode.steps.length > LONG_EPISODE && counted(episode.steps.length, "step"),
      sources.length > 1 && episode.source.name,
      twins.length && `${twins.length + 1} alike`,
    );
    const about = make("small", outcomeLabel("span", episode), facts && ` · ${facts}`);
    const button = make("button", make("span", labelOf(episode)), about);
    button.tabIndex = -1;
    button.addEventListener("click", () => openEpisode(episode));
    buttons.push(button);
    byId("list").append(button);
  }
  byId("more").hidden = buttons.length === matches.length;
}

function showList(choices) {
  const search = choices.search ?? "";
  if (byId("search").value !== search) byId("search").value = search;
  for (const id in FILTERS) {
    choose(byId(id), choices[id] ?? "");
    if (choices[id]) byId(id).parentElement.hidden = false;
  }
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const holding = episodes.filter((episode) => words.every((word) => searchable(episode).includes(word)));
  const chosen = Object.entries(FILTERS).filter(([id]) => choices[id]);
  const found = holding.filter((episode) => chosen.every(([id, of]) => of(episode).includes(choices[id])));
  const hidden = words.length ? holding.length - found.length : 0;
  const others = Object.assign(make("a", `${hidden.toLocaleString("en")} more without the filters`), {
    href: formatAddress("episodes", { search }),
  });
  const count = `${found.length.toLocaleString("en")} of ${counted(episodes.length, "episode")}`;
  byId("count").replaceChildren(count, ...(hidden ? [", and ", others] : []));
  matches = foldTwins(found);
  buttons.length = 0;
  byId("list").replaceChildren();
  listMore();
}

function markOpen(episode) {
  const place = matches.findIndex((twins) => twins.includes(episode));
  if (place >= buttons.length) listMore(place + 1 - buttons.length);
  buttons.forEach((button, n) => {
    button.tabIndex = n === Math.max(place, 0) ? 0 : -1; // The list is one stop for the Tab key.
    button.ariaCurrent = n === place ? "true" : null;
  });
  if (place < 0) return;
  const [list, button] = [byId("list"), buttons[place]].map((part) => part.getBoundingClientRect());
  if (button.top < list.top || button.bottom > list.bottom) byId("list").scrollTop += button.top - list.top;
}

function markStep(step) {
  const items = [...byId("detail").querySelectorAll(".steps > li")];
  items.forEach((item, turn) => item.classList.toggle("chosen", turn + 1 === Number(step)));
  const item = items[Number(step) - 1];
  item?.querySelector(".long > li > details")?.setAttribute("open", "");
  item?.scrollIntoView({ block: "nearest" });
}

function showBrowser(choices) {
  const filters = JSON.stringify(CONTROLS.map((id) => choices[id]));
  if (filters !== shown.filters) showList(choices);
  const source = choices.in ?? choices.source;
  const isNamed = (each) => each.id === choices.episode && [undefined, each.source.name].includes(source);
  const episode = choices.episode ? episodes.findLast(isNamed) : matches[0]?.[0];
  if (!episode) {
    const why = choices.episode
      ? `This report does not hold ${choices.episode}. If the run has it, plangrad show prints it.`
      : "No episode matches.";
    byId("detail").replaceChildren(make("p.quiet", why));
  } else if (episode !== shown.episode) {
    const hadFocus = byId("detail").contains(document.activeElement);
    byId("detail").replaceChildren(...episodeView(episode, episode.source.name), ...groupView(episode));
    if (hadFocus) byId("detail").focus({ preventScroll: true });
  }
  if (episode !== shown.episode || filters !== shown.filters) markOpen(episode);
  if (episode !== shown.episode || choices.step !== shown.step) markStep(choices.step);
  shown = { filters, episode, step: choices.step };
}

function setUpBrowser() {
  const causes = distinct(episodes.map((episode) => episode.cause));
  const options = {
    source: sources.map((source) => source.name),
    family: distinct(episodes.map((episode) => episode.task.family)),
    outcome: [...distinct(episodes.map((episode) => episode.outcome)), ...causes],
    tool: distinct(episodes.flatMap(toolsOf)),
  };
  for (const [id, values] of Object.entries(options)) {
    byId(id).append(new Option("any", ""), ...values.map((value) => new Option(value, value)));
    byId(id).parentElement.hidden = values.length < 2 && id !== "source";
  }
  byId("filters").addEventListener("input", ({ target }) => {
    const { search, episode } = parseAddress(location.hash).choices;
    const replace = target.id === "search" && Boolean(search) && !episode;
    go("episodes", { [target.id]: target.value, ...NOTHING_OPEN }, { replace });
  });
  byId("more").addEventListener("click", () => listMore());
  byId("list").addEventListener("keydown", (event) => {
    const way = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!way) return;
    event.preventDefault();
    const place = buttons.indexOf(event.target) + way;
    if (!buttons[place]) return;
    buttons[place].focus();
    openEpisode(matches[place][0], { replace: true });
  });
  views.push(showBrowser);
}
