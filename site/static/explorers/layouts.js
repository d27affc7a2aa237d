"use strict";

Explorers.define("layouts", (operations, view) => {
  const { grid, make, range, tint } = Explorers;
  const operation = view.control("Operation", Object.keys(operations), undefined, () => {
    addControls();
    view.redraw();
  });
  let controls = [];
  let followed;

  function addControls() {
    for (const old of [...controls, followed]) old?.node.remove();
    controls = operations[operation.value].controls.map((spec) => view.control(...spec));
    followed = view.control("Follow index", range(32), 6);
  }
  addControls();

  return (width) => {
    const { note, cases } = operations[operation.value];
    const { code, layout, result, source, run } = cases[controls.map((c) => c.value).join()];
    const [rows, columns] = [result.length, result[0].length];
    followed.offer(range(rows * columns));
    const at = (index) => [index % rows, Math.floor(index / rows)];
    const offsetOf = (index) => result[at(index)[0]][at(index)[1]];
    const indices = new Map(); // By offset.
    for (const index of range(rows * columns)) {
      indices.set(offsetOf(index), [...(indices.get(offsetOf(index)) ?? []), index]);
    }
    const chosen = offsetOf(followed.value);
    const cell = (offset, index = indices.get(offset)?.[0]) => {
      if (index === undefined) return { text: offset };
      const fill = tint(run ? Math.floor(offset / run) : at(index)[1]);
      return { text: offset, fill, marked: offset === chosen, pick: () => followed.pick(index) };
    };
    const side = (across) => Array(2).fill(Math.max(18, Math.min(34, width / across)));

    const cosize = Math.max(...indices.keys()) + 1;
    const shared = [...indices.values()].some((list) => list.length > 1);
    const gaps = cosize > indices.size;
    const traits = [shared && "Some indices share an offset.", gaps && "It leaves gaps."].filter(Boolean);
    const place = rows > 1 ? `, at (${at(followed.value).join(", ")}),` : "";
    view.say(
      `Index ${followed.value}${place} has offset ${chosen}.`,
      `Size ${rows * columns}, cosize ${cosize}. ${traits.join(" ") || "It uses each offset once."}`,
    );
    const inMemory = (row, column) => 16 * row + column < cosize && cell(16 * row + column);
    view.show(
      make("p", { class: "spelling" }, `${code} = `, make("b", {}, layout)),
      grid("The result", rows, columns, side(columns), (r, c) => cell(result[r][c], r + rows * c)),
      source
        ? grid("What it picks from A", source.length, source[0].length, side(8), (r, c) => cell(source[r][c]))
        : grid("Memory, 16 offsets to a line", Math.ceil(cosize / 16), 16, side(Math.max(16, width / 24)), inMemory),
      make("p", {}, note),
    );
  };
});
