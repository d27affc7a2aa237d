"use strict";

Explorers.define("order", ({ outputs, workers, side, k }, view) => {
  const { cells, colours, count, drawing, label, make, range, tint } = Explorers;
  const output = view.control("Output", Object.keys(outputs));
  const heights = Object.keys(outputs[output.value]).map(Number);
  const height = view.control("Height of a band", heights, 1);
  const wave = view.control("Wave", range(16), 1);
  const megabytes = (bytes) => Math.round(bytes / 1e6);

  return (width) => {
    const cases = outputs[output.value];
    const { order, bytes } = cases[height.value];
    const [rows, columns] = [0, 1].map((axis) => 1 + Math.max(...order.map((tile) => tile[axis])));
    wave.offer(range(Math.ceil(order.length / workers)));
    const positions = new Map(order.map((tile, position) => [tile.join(), position]));
    const running = order.slice(wave.value * workers, (wave.value + 1) * workers);
    const [ofA, ofB] = [0, 1].map((axis) => new Set(running.map((tile) => tile[axis])));
    view.say(
      `Wave ${wave.value} reads ${count(ofA.size + ofB.size, "panel")}:`,
      `${ofA.size} of A and ${ofB.size} of B, for ${count(running.length, "cluster tile")} of ${side} × ${side}. ` +
        `With K = ${k}, the whole GEMM reads ${megabytes(bytes)} MB in the model. ` +
        `A and B come to ${megabytes((rows + columns) * side * k * 2)} MB.`,
    );

    const step = Math.min(22, (Math.min(width, 420) - 30) / columns);
    const size = [step, step];
    const tile = (row, column) => {
      const position = positions.get([row, column].join());
      const number = Math.floor(position / workers);
      const text = position % workers ? "" : number;
      const pick = () => wave.pick(number);
      if (number === wave.value) return { text, fill: colours.blue, ink: "white", pick };
      return { text, fill: `color-mix(in srgb, var(--ink) ${8 + 11 * (number % 3)}%, transparent)`, ink: "", pick };
    };
    const panel = (isRead) => (isRead ? { fill: colours.orange } : {});
    const most = Math.max(...heights.map((h) => cases[h].bytes));
    const bar = (h, i) => {
      const [y, length] = [22 * i, (130 * cases[h].bytes) / most];
      const chosen = h === height.value;
      const box = { x: 26, y, width: length, height: 18, rx: 2, fill: chosen ? colours.blue : tint(7) };
      const weight = `font-weight: ${chosen ? 700 : 400}`;
      return [
        label(10, y + 9, h, 12, weight),
        make("rect", { ...box, class: "pickable", click: () => height.pick(h) }),
        label(30 + length, y + 9, megabytes(cases[h].bytes), 12, `text-anchor: start; ${weight}`),
      ];
    };
    view.show(
      drawing(
        `The waves of ${workers} workers, numbered where they start. The edges mark the panels that this wave reads.`,
        30 + columns * step,
        30 + rows * step,
        label(7, 22, "A", 11),
        label(22, 7, "B", 11),
        cells(rows, 1, [24, step], (row) => panel(ofA.has(row)), 0, 30),
        cells(1, columns, [step, 24], (_, column) => panel(ofB.has(column)), 30, 0),
        cells(rows, columns, size, tile, 30, 30),
      ),
      drawing("MB read in the model, by the height of a band", 195, 22 * heights.length, heights.flatMap(bar)),
    );
  };
});
