// One query, before and after.

function setUpPairs() {
  const evaluated = episodes.filter(({ source }) => source.split);
  const queries = groupBy(evaluated, (episode) => `${episode.source.split}/${episode.id}`);
  const names = [...new Set(sources.map((source) => source.checkpoint).filter(Boolean))].reverse();
  const after = names.shift();
  if (!byId("pairs")) return;
  const [query, before] = [byId("pair-query"), byId("pair-before")];
  const pairOf = (key) =>
    [before.value, after].map((name) => queries.get(key)?.find(({ source }) => source.checkpoint === name));

  // As `compare` counts them: by an environment's score where there is one.
  function kindOf(pair) {
    const [then, now] = pair.map((episode) => episode.score ?? Number(episode.outcome === "right"));
    if (then !== now) return now > then ? "Won" : "Lost";
    return pair[1].outcome === "right" ? "Right both times" : "Still wrong";
  }

  function listQueries() {
    const whole = [...queries.keys()].filter((key) => pairOf(key).every(Boolean));
    const kinds = groupBy(whole, (key) => kindOf(pairOf(key)));
    const option = (key) => new Option(labelOf(pairOf(key)[1]), key);
    const present = ["Won", "Lost", "Still wrong", "Right both times"].filter((kind) => kinds.has(kind));
    const group = (kind) =>
      Object.assign(make("optgroup", kinds.get(kind).map(option)), { label: `${kind} (${kinds.get(kind).length})` });
    query.replaceChildren(...present.map(group));
  }

  let last = null;
  views.push((choices) => {
    const wanted = JSON.stringify([choices.before, choices.query]);
    if (wanted === last) return;
    last = wanted;
    choose(before, choices.before ?? names[0]);
    listQueries();
    if (choices.query) choose(query, choices.query);
    const pair = pairOf(query.value);
    const card = (episode) => make("article.card", episodeView(episode, episode.source.checkpoint));
    const absent = make("p.quiet", "This report does not hold both attempts at that query.");
    byId("pair").replaceChildren(...(pair.every(Boolean) ? pair.map(card) : [absent]));
  });
  before.append(...names.map((name) => new Option(name, name)));
  byId("pair-filters").addEventListener("change", () => go("pairs", { query: query.value, before: before.value }));
}
