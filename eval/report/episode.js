// One episode. A long one has a line for each step, which opens.

const LONG_EPISODE = 8;
const LONG_QUESTION = 140;

function promptOf(episode, turn) {
  const { prompt } = episode.steps[turn];
  if (prompt !== null) return pool[prompt].map((line) => pool[line]).join("\n");
  const earlier = episode.steps.slice(0, turn);
  const turns = earlier.flatMap((step) => [step.text, ...step.calls.map((call) => call.result)]);
  return [pool[episode.system], episode.task.query, ...turns].filter(Boolean).join("\n\n");
}

function lazyDetails(summary, content) {
  const details = make("details", summary);
  details.addEventListener("toggle", () => details.append(make("div", content())), { once: true });
  return details;
}

function stepParts(episode, turn) {
  const step = episode.steps[turn];
  const exact = step.prompt !== null;
  const label = make("summary", exact ? "prompt" : "conversation so far");
  const verifier = step.feedback || (step.helped === false && "it did not help");
  return [
    make("div.spread", make("small", dotted(turn + 1, step.actor, step.role)), make("small.figures", step.figures)),
    make("pre", step.text || "(nothing)"),
    step.error && make("pre.result.wrong", `Unparsable: ${step.error}`),
    ...step.calls.map((call) => make(`pre.result.${call.ok ? "ok" : "wrong"}`, call.result || "(empty)")),
    verifier && make("small", `Verifier: ${verifier}`),
    (exact || step.actor === "planner") && lazyDetails(label, () => make("pre", promptOf(episode, turn))),
  ];
}

function stepLine(episode, turn) {
  const step = episode.steps[turn];
  const failed = step.error || step.calls.some((call) => !call.ok);
  const brief = dotted(
    step.value === undefined ? step.paid && `paid ${short(step.paid)}` : `value ${signed(step.value)}`,
    step.advantage !== undefined && `adv. ${signed(step.advantage)}`,
  );
  const summary = make(
    "summary",
    make("small.turn", String(turn + 1)),
    make(failed ? "code.wrong" : "code", actionOf(step)),
    make("small.result-start", step.error || step.calls[0]?.result.slice(0, 200)),
    make("small.brief", brief),
  );
  return lazyDetails(summary, () => stepParts(episode, turn));
}

function strip(title, values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (!(high > low)) return null;
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 ${values.length - 1} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("points", values.map((value, n) => `${n},${(100 * (high - value)) / (high - low)}`).join(" "));
  svg.append(line);
  const range = `${short(values[0])} → ${short(values.at(-1))}`;
  return make("figure.strip", make("figcaption", make("small", title), make("small", range)), svg);
}

function strips({ steps }) {
  const paid = known(steps.map((step) => step.paid));
  const sums = paid.reduce((soFar, reward) => [...soFar, soFar.at(-1) + reward], [0]);
  const isSteady = new Set(paid.slice(0, -1)).size < 2; // A fixed cost a step draws only a slope.
  const values = known(steps.map((step) => step.value));
  return [!isSteady && strip("reward so far", sums), values.length > 2 && strip("value of each state", values)];
}

function episodeView(episode, heading) {
  const isLong = episode.steps.length > LONG_EPISODE;
  const items = episode.steps.map((_, turn) => make("li", (isLong ? stepLine : stepParts)(episode, turn)));
  const facts = [
    ["answer", episode.answer || (episode.score === null && "(none)")],
    ["gold", episode.task.gold],
    ["score", episode.score !== null && short(episode.score)],
    ["return", pool[episode.return]],
  ].filter(([, value]) => value);
  const family = episode.task.family !== "all" && episode.task.family;
  return [
    make("div.spread", make("h3", heading), outcomeLabel("span.tag", episode)),
    make(titleOf(episode).length > LONG_QUESTION ? "p.question.plain" : "p.question", titleOf(episode)),
    make("small", dotted(family, episode.id, counted(episode.steps.length, "step"))),
    episode.note && make("p.note", episode.note),
    ...(isLong ? strips(episode) : []),
    make(isLong ? "ol.steps.long" : "ol.steps", items),
    make("dl", facts.flatMap(([name, value]) => [make("dt", name), make("dd", value)])),
  ].filter(Boolean);
}
