// All that is chosen stands in the address, as #SECTION?NAME=VALUE&…, and the page follows it.

const views = [];

function parseAddress(hash) {
  const [, section, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  return { section, choices: Object.fromEntries(new URLSearchParams(query)) };
}

function formatAddress(section, choices) {
  const query = new URLSearchParams(Object.entries(choices).filter(([, value]) => value));
  return `#${section}${query.size ? "?" : ""}${String(query).replaceAll("%2F", "/")}`;
}

function render() {
  const { choices } = parseAddress(location.hash);
  for (const view of views) view(choices);
}

// With `replace`, Back skips what was there: that suits each further letter of a search.
function go(section, changes, { replace = false } = {}) {
  const address = formatAddress(section, { ...parseAddress(location.hash).choices, ...changes });
  const method = replace || address === location.hash ? "replaceState" : "pushState";
  history[method]({ seen: true }, "", address);
  render();
}

function scrollToAddress() {
  const { section, choices } = parseAddress(location.hash);
  byId(section === "episodes" && choices.episode ? "detail" : section)?.scrollIntoView();
}

// An address that was typed or pasted is scrolled to. After Back or a reload the browser does that.
function arrive() {
  render();
  if (history.state) return;
  history.replaceState({ seen: true }, "");
  scrollToAddress();
}

function followLink(event, cleared) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { section, choices } = parseAddress(link.getAttribute("href"));
  go(section, Object.keys(choices).length ? { ...cleared, ...choices } : {});
  scrollToAddress();
}

// A value that this report lacks still has to show, or the control would belie the content.
function choose(select, value) {
  select.querySelector("option.absent")?.remove();
  if (![...select.options].some((option) => option.value === value)) {
    select.append(Object.assign(new Option(value, value), { className: "absent" }));
  }
  select.value = value;
}
