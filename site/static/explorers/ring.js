"use strict";

Explorers.define("ring", ({ kBlocks, protocols }, view) => {
  const { DARK, count, drawing, label, make, range, tint } = Explorers;
  const FILLS = { loading: tint(1), landed: tint(0), "being read": tint(2) };
  let made = []; // The moves so far, each [actor, index of its step, where it leads].
  const go = (moves) => {
    made = moves;
    view.redraw();
  };
  const protocol = view.control("Protocol", Object.keys(protocols), undefined, () => go([]));
  const sizes = Object.keys(protocols[protocol.value]).map(Number);
  const stages = view.control("Stages", sizes, 3, () => go([]));
  const graph = () => protocols[protocol.value][stages.value];
  const isFault = (move) => Array.isArray(move?.[2]);
  const stateAfter = (moves) => graph().states[moves.findLast((move) => !isFault(move))?.[2] ?? 0];

  // One more step of the checker's own schedule, from its start if the reader has left it.
  function follow() {
    const { schedule } = graph();
    const kept = made.every(([actor], i) => actor === schedule[i]) ? made : [];
    const next = stateAfter(kept)[0].find(([actor]) => actor === schedule[kept.length]);
    go(next ? [...kept, next] : kept);
  }

  // The buttons stay, so that the keyboard's focus does.
  const buttons = range(2 + Math.max(...sizes)).map(() => make("button", { type: "button" }));
  const [picture, table] = [make("div"), make("table")];
  const tool = (name, click) => make("button", { type: "button", click }, name);
  view.drawings.before(
    make(
      "div",
      { class: "history" },
      tool("Undo", () => go(made.slice(0, -1))),
      tool("Start again", () => go([])),
      tool("Step through the checker's schedule", follow),
    ),
  );
  view.show(picture, make("div", { class: "moves" }, buttons), table);

  function offer(button, who, move, otherwise, stopped) {
    const text = move ? graph().actors[move[0]][1][move[1]] : otherwise;
    const blocked = move?.[2] === null;
    const able = Boolean(move) && !blocked && !stopped;
    button.replaceChildren(make("b", {}, blocked ? `${who}, blocked` : who), text);
    button.setAttribute("aria-disabled", !able);
    button.onclick = able ? () => go([...made, move]) : null;
  }

  function ring(slots, moves) {
    const [middle, inner, outer] = [145, 46, 118];
    const point = (radius, turn) => {
      const angle = (2 * Math.PI * turn) / slots.length;
      return [middle + radius * Math.sin(angle), middle - radius * Math.cos(angle)];
    };
    const parts = slots.flatMap(([data, doing], stage) => {
      const [from, to] = [stage + 0.015, stage + 0.985];
      const d = `M${point(outer, from)} A${outer},${outer} 0 0 1 ${point(outer, to)}
        L${point(inner, to)} A${inner},${inner} 0 0 0 ${point(inner, from)} Z`;
      const [x, y] = point((inner + outer) / 2, stage + 0.5);
      const ink = FILLS[doing] ? `fill: ${DARK};` : "";
      return [
        make("path", { d, style: `fill: ${FILLS[doing] ?? "var(--blank)"}` }),
        label(x, y - 17, `stage ${stage}`, 11, ink),
        label(x, y, data || "–", 16, `${ink} font-weight: 700`),
        label(x, y + 17, doing, 11, ink),
      ];
    });
    for (const [actor, index] of moves.filter(([actor]) => actor < 2)) {
      const k = Math.floor((index * kBlocks) / graph().actors[actor][1].length);
      const [x, y] = point(outer + 14, k + 0.42 + 0.16 * actor);
      parts.push(
        make("rect", { x: x - 10, y: y - 10, width: 20, height: 20, rx: actor ? 3 : 10, style: "fill: var(--ink)" }),
        label(x, y, "PC"[actor], 12, "fill: var(--pst-color-background); font-weight: 700"),
      );
    }
    return drawing("The stages, with the producer (P) and the consumer (C)", 2 * middle, 2 * middle, parts);
  }

  function barrier([phase, pending, due]) {
    const lacks = [pending && count(pending, "arrival"), due && `${due} B`].filter(Boolean);
    return `phase ${phase}, awaits ${lacks.join(" and ")}`;
  }

  return () => {
    const { actors } = graph();
    const [moves, slots] = stateAfter(made);
    const last = made.at(-1);
    const textOf = ([actor, index]) => actors[actor][1][index];
    const working = moves.filter((move) => !textOf(move).endsWith("exits"));
    const did = last && `${actors[last[0]][0]}: ${textOf(last)}.`;
    if (isFault(last)) {
      view.say(`Fault at step ${made.length}: ${last[2][0]}.`, `The ${did} ${last[2][1]}`, "bad");
    } else if (!working.length) {
      view.say("Finished.", `All ${kBlocks} K blocks went through. One good order does not prove a protocol.`, "good");
    } else if (working.every((move) => move[2] === null)) {
      view.say("Fault: deadlock.", "Everyone waits, and no load is in flight.", "bad");
    } else {
      view.say(last ? `Step ${made.length}.` : "The ring is empty.", last ? `The ${did}` : "Choose who moves first.");
    }

    const stopped = isFault(last);
    ["Producer", "Consumer"].forEach((who, actor) =>
      offer(buttons[actor], who, working.find((move) => move[0] === actor), "has finished", stopped),
    );
    buttons.slice(2).forEach((button, stage) => {
      const landing = working.find((move) => move[0] > 1 && textOf(move).endsWith(`[${stage}]`));
      button.hidden = stage >= slots.length;
      offer(button, `TMA, stage ${stage}`, landing, "no load in flight", stopped);
    });
    picture.replaceChildren(ring(slots, working));
    const row = (tag, texts) => make("tr", {}, texts.map((text) => make(tag, {}, text)));
    table.replaceChildren(
      row("th", ["Stage", "Full barrier", "Empty barrier"]),
      ...slots.map(([, , full, empty], stage) => row("td", [stage, barrier(full), barrier(empty)])),
    );
  };
});
