"use strict";

Explorers.define("stream-k", ({ kBlocks, cases }, view) => {
  const { DARK, count, drawing, label, make, range, tint } = Explorers;
  const tiles = view.control("Tiles", range(20, 1), 9);
  const workers = view.control("Workers", range(7, 2), 4);
  const [WHOLE, ...others] = Object.keys(cases["1,2"]);
  const rule = view.control("Stream", others, others.at(-1));
  const [LEFT, ROW] = [22, 26];
  const load = (pieces) => pieces.reduce((sum, [, begin, end]) => sum + end - begin, 0);
  const time = (schedule) => Math.max(...schedule.map(load));

  function timeline(caption, schedule, width, longest) {
    const scale = (width - LEFT - 10) / longest;
    const parts = schedule.flatMap((pieces, worker) => {
      const y = worker * ROW;
      const box = (start, length) => ({ x: LEFT + start * scale, y, width: length * scale - 1.5, height: ROW - 3, rx: 2 });
      const drawn = pieces.flatMap(([tile, begin, end], i) => {
        const at = box(load(pieces.slice(0, i)), end - begin);
        const isSplit = end - begin < kBlocks;
        const text = isSplit && at.width > 62 ? `${tile}: k ${begin}–${end - 1}` : tile;
        return [
          make("rect", { ...at, fill: tint(tile) }),
          isSplit && make("rect", { ...at, style: "fill: none; stroke: var(--ink); stroke-width: 1.5; stroke-dasharray: 4 2" }),
          at.width > 9 && label(at.x + at.width / 2, y + at.height / 2, text, 11, `fill: ${DARK}`),
        ];
      });
      const idle = make("rect", { ...box(0, time(schedule)), style: "fill: var(--blank)" });
      return [label(8, y + ROW / 2 - 1, worker, 11), idle, ...drawn];
    });
    const ticks = range(Math.floor(longest / kBlocks) + 1).map((i) =>
      label(LEFT + i * kBlocks * scale, schedule.length * ROW + 7, i * kBlocks, 11),
    );
    return drawing(caption, width, schedule.length * ROW + 14, parts, ticks);
  }

  return (width) => {
    const found = cases[[tiles.value, workers.value]];
    const [whole, { streamed, pieces }] = [found[WHOLE].pieces, found[rule.value]];
    const split = new Set(pieces.flat().filter(([, begin, end]) => end - begin < kBlocks).map(([tile]) => tile));
    const busy = (schedule) => Math.round((100 * tiles.value * kBlocks) / workers.value / time(schedule));
    view.say(
      `${time(pieces)} K blocks of time, against ${time(whole)} with whole tiles.`,
      `The workers are ${busy(pieces)}% busy, against ${busy(whole)}%. ` +
        `${count(streamed, "tile")} streamed, and ${split.size} split between workers.`,
    );
    view.show(
      timeline("Whole tiles. Each row is a worker, and each box shows its tile.", whole, width, time(whole)),
      timeline("Stream-K. A dashed box is a piece of a split tile, which needs a fix-up.", pieces, width, time(whole)),
    );
  };
});
