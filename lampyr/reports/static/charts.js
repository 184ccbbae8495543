// Draws each element that has a figure from charts.py, once it is near the screen.

const touch = matchMedia("(pointer: coarse)").matches; // there, a drag must scroll the page

// Plotly knows no time zones, so it is given what the clock on the wall reads.
function wallTime(unix, clock) {
  const date = new Date(unix * 1000);
  return new Date(date - (clock === "local") * date.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
}

async function draw(element) {
  const { clock, data, layout } = JSON.parse(element.dataset.figure);
  if (clock === "local" || clock === "utc") {
    for (const trace of data) {
      trace.x = trace.x.map((unix) => wallTime(unix, clock));
      trace.width &&= trace.width.map((seconds) => seconds * 1000);
    }
    Object.assign(layout.xaxis, { type: "date", range: layout.xaxis.range.map((unix) => wallTime(unix, clock)) });
  }
  layout.dragmode = touch ? false : "zoom";
  const first = !element.data;
  await Plotly.react(element, data, layout, { displayModeBar: false, responsive: true, showTips: false });
  if (first) {
    element.on("plotly_relayout", (change) => {
      const range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (range[0]) element.dispatchEvent(new CustomEvent("zoom", { bubbles: true, detail: range }));
    });
  }
}

const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearing.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "600px" },
);

function drawWithin(root) {
  root.querySelectorAll("[data-figure]").forEach((element) => nearing.observe(element));
}

drawWithin(document);
