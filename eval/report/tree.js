// A group, as a tree that branches where its episodes part ways.

const LONG_RUN = 4;

function nodeFigures(part, turn) {
  const steps = part.map((episode) => episode.steps[turn]);
  const returns = known(part.map((episode) => episode.total));
  const advantages = known(steps.map((step) => step.advantage));
  return dotted(
    returns.length && `return ${signed(mean(returns))}`,
    advantages.length && `advantage ${signed(mean(advantages))}`,
    steps.every((step) => step.skipped) && "not trained on",
  );
}

function node(part, turn, opened) {
  const right = part.filter((episode) => episode.outcome === "right").length;
  const graded = part.some((episode) => episode.outcome !== "not graded");
  const shade = !graded || (right && right < part.length) ? "mixed" : right ? "right" : "wrong";
  const isOpen = part.includes(opened);
  const button = make(
    isOpen ? "button.open" : "button",
    make(part[0].steps[turn].error ? "code.wrong" : "code", actionOf(part[0].steps[turn])),
    make(`small.${shade}`, graded ? `${right} of ${part.length} right` : `× ${part.length}`),
    make("small", nodeFigures(part, turn)),
  );
  button.title = isOpen ? "Go to this step" : `Open ${part[0].id}`;
  button.addEventListener("click", () => {
    openEpisode(isOpen ? opened : part[0], { step: String(turn + 1) });
  });
  return button;
}

function partsAt(members, turn) {
  const going = members.filter((member) => turn < member.steps.length);
  const parts = groupBy(going, (episode) => episode.steps[turn].key);
  return [...parts.values()].sort((a, b) => b.length - a.length);
}

// Steps with no fork between them stay at one depth, and a long run shows only its ends.
function branches(members, turn, opened) {
  const items = partsAt(members, turn).map((part) => {
    let last = turn;
    while (partsAt(part, last + 1)[0]?.length === part.length) last += 1;
    const turns = Array.from({ length: last - turn + 1 }, (_, n) => turn + n);
    const run =
      turns.length > LONG_RUN
        ? [node(part, turn, opened), make("small.gap", `… ${turns.length - 2} more steps`), node(part, last, opened)]
        : turns.map((each) => node(part, each, opened));
    return make("li", run, branches(part, last + 1, opened));
  });
  return items.length > 0 && make("ul", items);
}

function groupView(episode) {
  const group = groups.get(episode.group);
  const howTo = episode.total !== null && explanation &&
    make("details.aside", make("summary", "How a return becomes an advantage"), make("p.quiet", explanation));
  if (group.length === 1) return [howTo].filter(Boolean);
  const means = episode.total !== null && " A step's figures are means over the episodes that took it.";
  return [
    make("h4", `Its group of ${group.length} episodes`),
    make("small", "The open episode's steps are in bold, and any other step opens another episode.", means),
    make("div.tree", branches(group, 0, episode)),
    howTo,
  ].filter(Boolean);
}
