setUpBrowser();
setUpPairs();
document.addEventListener("click", (event) => followLink(event, CLEARED));
document.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", arrive);
arrive();
