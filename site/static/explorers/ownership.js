"use strict";

Explorers.define("ownership", (cases, view) => {
  const { DARK, cells, drawing, label, make, range, tint } = Explorers;
  const WARP = 32;
  const controls = [
    view.control("Warps along M", [1, 2], 2),
    view.control("Warps along N", [1, 2, 4], 2),
    view.control("Repeats along M", [1, 2]),
    view.control("Repeats along N", [1, 2]),
    view.control("Number first along", ["M", "N"]),
  ];
  const thread = view.control("Thread", range(4 * WARP), 37);
  thread.node.classList.add("wide");

  // A mode's offsets, from its (size, stride) pairs.
  const offsets = (leaves) =>
    leaves.reduce((found, [size, stride]) => range(size).flatMap((i) => found.map((o) => o + i * stride)), [0]);

  return (width) => {
    const found = cases[controls.map((control) => control.value).join()];
    const [m, n, k] = found.tile;
    thread.offer(range(offsets(found.C[0]).length));
    const warp = Math.floor(thread.value / WARP);

    // Where several warps hold an element, the chosen thread's is the one that is shown.
    function operand(name) {
      const [threads, values] = found[name].map(offsets);
      const owners = new Map();
      threads.forEach((start, t) =>
        values.forEach((offset, v) => {
          if (!owners.has(start + offset) || Math.floor(t / WARP) === warp) owners.set(start + offset, [t, v]);
        }),
      );
      const cell = (index) => {
        const [t, v] = owners.get(index);
        if (t === thread.value) return { text: v, fill: DARK, ink: "white", marked: true };
        const number = Math.floor(t / WARP);
        const text = t % WARP === 0 && v % 4 === 0 ? `w${number}` : "";
        return { text, fill: tint(number), pick: () => thread.pick(t) };
      };
      return { cell, values: values.length };
    }

    const across = Math.max(6, Math.min(22, (width - 10) / (k + n)));
    const down = Math.max(9, Math.min(14, 500 / (k + m)));
    const [a, b, c] = ["A", "B", "C"].map(operand);
    const [size, left, top] = [[across, down], k * across + 10, k * down + 10];
    const key = ["A, below, is M × K", "B, right, is K × N", "C is M × N"];
    view.say(
      `Thread ${thread.value} is lane ${thread.value % WARP} of warp ${warp}.`,
      `It holds ${a.values} values of A, ${b.values} of B and ${c.values} of C, in a tile of ${m} × ${n} × ${k}.`,
    );
    view.show(
      make("p", { class: "spelling" }, found.code),
      drawing(
        "Each warp has a colour and a label. The thread's own cells are dark, and show its values' numbers. Click a cell to follow its owner.",
        left + n * across,
        top + m * down,
        key.map((text, i) => label(left / 2 - 5, top / 2 + 20 * (i - 1), text, Math.min(14, 1.4 * across))),
        cells(m, k, size, (row, column) => a.cell(row + m * column), 0, top),
        cells(k, n, size, (row, column) => b.cell(column + n * row), left, 0),
        cells(m, n, size, (row, column) => c.cell(row + m * column), left, top),
      ),
    );
  };
});
