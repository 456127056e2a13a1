const [chart, marker, slider, readout] = ["risk", "marker", "threshold", "readout"].map((id) => document.getElementById(id));
const percent = (share) => `${Math.round(100 * share)}%`;

function show() {
  const step = steps[slider.value];
  for (const end of ["x1", "x2"]) marker.setAttribute(end, left + step.coverage * (right - left));
  readout.textContent = `Threshold ${step.threshold.toFixed(3)}: ` + (step.coverage
    ? `answers ${percent(step.coverage)}, of which ${percent(step.risk)} are wrong, and keeps ${percent(step.kept)} of the right answers.`
    : "answers nothing.");
}

function drag(event) {
  if (!event.buttons) return;
  const x = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse()).x;
  const gaps = steps.map((step) => Math.abs(step.coverage - (x - left) / (right - left)));
  slider.value = gaps.indexOf(Math.min(...gaps));
  show();
}

slider.addEventListener("input", show);
chart.addEventListener("pointerdown", drag);
chart.addEventListener("pointermove", drag);
show();
