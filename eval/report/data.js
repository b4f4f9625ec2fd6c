"use strict";
// The episodes, and how text enters the page: only ever as text nodes.

const byId = (id) => document.getElementById(id);
const { sources, pool, explanation, episodes: stored } = JSON.parse(byId("data").textContent);
const episodes = stored.map((episode) => ({
  ...episode,
  source: sources[episode.source],
  task: pool[episode.task],
  note: pool[episode.note],
  steps: episode.steps.map(([step, figures, prompt]) => ({
    ...pool[step],
    ...pool[figures],
    key: step,
    prompt,
  })),
}));

function groupBy(items, keyOf) {
  const found = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!found.has(key)) found.set(key, []);
    found.get(key).push(item);
  }
  return found;
}

const groups = groupBy(episodes, (episode) => episode.group);

function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const distinct = (values) => [...new Set(values)].filter(Boolean).sort();
const known = (values) => values.filter((value) => value !== undefined && value !== null);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const signed = (value) => (value < -0.005 ? "" : "+") + (Math.abs(value) < 0.005 ? 0 : value).toFixed(2);
const short = (value) => String(Number(value.toPrecision(4)));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const titleOf = ({ task }) => task.query || task.id;

// An environment often opens every task with the same sentences, which would leave a list all alike.
const LONG_PREAMBLE = 20;
const titles = distinct(episodes.map(titleOf));
const parting = titles.length > 1 ? titles[0].split("").findIndex((unit, n) => unit !== titles.at(-1)[n]) : 0;
const sharedSentences = titles[0]?.slice(0, Math.max(0, parting)).match(/^.*[.!?]\s/s)?.[0].length ?? 0;
const preamble = sharedSentences >= LONG_PREAMBLE ? sharedSentences : 0;
const labelOf = (episode) => (preamble ? "… " : "") + titleOf(episode).slice(preamble, preamble + 160);

const actionOf = (step) => [step.tool, step.input].filter(Boolean).join(": ") || step.text || "(nothing)";
const outcomeLabel = (tag, { outcome, cause }) =>
  make(`${tag}.${outcome.replace(" ", "-")}`, cause ?? outcome);
