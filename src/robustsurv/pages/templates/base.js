// base.css opens the folds on paper. This does so in browsers that lack its ::details-content.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open], .on-request)")];
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
