"use strict";

Explorers.define("banks", ({ tiles, ranges, swizzles }, view) => {
  const { cells, colours, count, drawing, grid, label, range, tint } = Explorers;
  const [BANKS, WORD] = [32, 4];
  const tile = view.control("Tile", Object.keys(tiles));
  const column = view.control("Column to read", range(8));
  column.node.classList.add("wide");
  tile.node.classList.add("wider");
  const bits = view.control("B, bits", ranges[0], 0);
  const base = view.control("M, base", ranges[1], 3);
  const shift = view.control("S, shift", ranges[2], 3);

  return (width) => {
    const [rows, columns, itemsize, access] = tiles[tile.value];
    const together = access / itemsize;
    const across = columns / together;
    column.offer(range(across));
    const name = `Swizzle<${bits.value},${base.value},${shift.value}>`;
    const images = swizzles[[bits.value, base.value, shift.value]];
    if (!images) {
      view.say(`${name} is not allowed.`, "S must be at least B, or the two groups of bits overlap.", "bad");
      view.drawings.style.opacity = 0.2;
      return;
    }
    view.drawings.style.opacity = "";
    const swizzle = (offset) => images.reduce((sum, image, bit) => ((offset >> bit) & 1 ? sum ^ image : sum), 0);
    const elements = (r, c) => range(together, r * columns + c * together).map(swizzle);
    const bank = (offset) => Math.floor((offset * itemsize) / WORD) % BANKS;
    const isTorn = (r, c) => elements(r, c).some((offset, i, all) => offset !== all[0] + i);

    const queues = range(BANKS).map(() => []); // Of lanes. No two of them want the same word.
    for (const lane of range(rows)) {
      for (const wanted of new Set(elements(lane, column.value).map(bank))) queues[wanted].push(lane);
    }
    const wavefronts = Math.max(...queues.map((queue) => queue.length));
    if (range(rows).some((r) => range(across).some((c) => isTorn(r, c)))) {
      view.say(`${name} tears accesses apart.`, `Where there is a ×, a lane's ${access} bytes are no longer together and in order.`, "bad");
    } else if (wavefronts > 1) {
      view.say(`${name}: ${wavefronts} wavefronts.`, `${wavefronts} of the ${rows} lanes queue at one bank.`, "bad");
    } else {
      view.say(`${name}: ${count(wavefronts, "wavefront")}.`, "No two lanes want the same bank.", "good");
    }

    const colourOf = (number) => tint(Math.floor(number / (BANKS / 8)));
    const size = [Math.max(14, width / across), rows > 16 ? 14 : 22];
    const inTile = (r, c) => {
      const first = bank(elements(r, c)[0]);
      const span = access > WORD && size[0] > 34 ? `${first}–${first + access / WORD - 1}` : first;
      const look = isTorn(r, c) ? { text: "×" } : { text: span, fill: colourOf(first) };
      return { ...look, marked: c === column.value, pick: () => column.pick(c) };
    };
    const step = [width / BANKS, wavefronts > 8 ? 11 : 18];
    const inQueue = (place, number) => {
      const lane = queues[number][place];
      if (lane === undefined) return !place && {};
      return place ? { text: lane, fill: colours.red, ink: "white" } : { text: lane, fill: colourOf(number) };
    };
    view.show(
      grid("The tile. Each cell is one lane's access, and shows its banks.", rows, across, size, inTile),
      drawing(
        "The lanes that want each bank. Each line takes a wavefront.",
        width,
        16 + wavefronts * step[1],
        range(BANKS / 4).map((i) => label((4 * i + 0.5) * step[0], 6, 4 * i, 11)),
        cells(wavefronts, BANKS, step, inQueue, 0, 16),
      ),
    );
  };
});
