// What the explorers share: controls, grids of cells, and colours.
// Whatever a click on a cell does, a slider does too. No meaning rests on colour alone.
"use strict";

window.Explorers ??= (() => {
  const SVG_TAGS = new Set(["svg", "g", "rect", "text", "path", "line"]);
  // Okabe and Ito's colours, and tints of them on which dark text can be read.
  const colours = { blue: "#0072B2", orange: "#E69F00", green: "#009E73", red: "#D55E00" };
  const TINTS = ["#8ccbf0", "#f2c566", "#73cab2", "#e0aecb", "#f5ee86", "#eba273", "#6fa9d2", "#c4c4c4"];
  const DARK = "#15202b";
  const NARROWEST = 260;

  function make(tag, attributes = {}, ...children) {
    const node = SVG_TAGS.has(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") node.addEventListener(name, value);
      else if (value !== undefined) node.setAttribute(name, value);
    }
    node.append(...children.flat().filter((child) => child || child === 0));
    return node;
  }

  const range = (count, first = 0) => Array.from({ length: count }, (_, i) => first + i);
  const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
  const tint = (n) => TINTS[n % TINTS.length];
  const label = (x, y, text, size = 12, style = "") =>
    make("text", { x, y, style: `font-size: ${size}px; ${style}` }, text);

  // A slider, or a menu if the values are words. `offer` changes the values.
  function control(name, values, first, changed) {
    const isMenu = typeof values[0] === "string";
    const input = isMenu ? make("select") : make("input", { type: "range", min: 0 });
    const shown = make("b", { "aria-hidden": "true" });
    const longest = Math.max(...values.map((value) => String(value).length));
    const width = longest > 34 ? " wider" : longest > 12 ? " wide" : "";
    input.setAttribute("aria-label", name);
    const self = {
      node: make("label", { class: `control${width}` }, make("span", {}, name), shown, input),
      get value() {
        return values[input.value];
      },
      offer(newValues, value = self.value) {
        values = newValues;
        if (isMenu) input.replaceChildren(...values.map((v, i) => make("option", { value: i }, v)));
        else input.max = values.length - 1;
        input.value = values.includes(value) ? values.indexOf(value) : values.length - 1;
        show();
      },
      pick(value) {
        self.offer(values, value);
        changed();
      },
    };
    function show() {
      if (isMenu) return;
      shown.textContent = self.value;
      input.setAttribute("aria-valuetext", self.value);
    }
    input.addEventListener("input", () => {
      show();
      changed();
    });
    self.offer(values, first);
    return self;
  }

  // `cell(row, column)` gives {text, fill, ink, marked, pick}, or nothing for a gap.
  function cells(rows, columns, [width, height], cell, left = 0, top = 0) {
    const [group, marks] = [make("g", { transform: `translate(${left} ${top})` }), []];
    const gap = Math.min(width, height) > 12 ? 1.5 : 0.7;
    for (const row of range(rows)) {
      for (const column of range(columns)) {
        const found = cell(row, column);
        if (!found) continue;
        const { text = "", fill, ink = fill && DARK, marked, pick } = found;
        const [x, y] = [column * width, row * height];
        const box = { x, y, width: width - gap, height: height - gap, rx: gap };
        const style = `fill: ${fill ?? "var(--blank)"}`;
        group.append(make("rect", { ...box, style, click: pick, class: pick && "pickable" }));
        const size = Math.min(13, height * 0.72, (width * 1.35) / Math.max(2, String(text).length));
        if (text !== "" && size >= 6) {
          const colour = ink ? `fill: ${ink}` : "";
          group.append(label(x + box.width / 2, y + box.height / 2, text, size, colour));
        }
        if (marked) {
          marks.push(make("rect", { ...box, style: "fill: none; stroke: var(--ink); stroke-width: 2.5" }));
        }
      }
    }
    group.append(...marks);
    return group;
  }

  function drawing(caption, width, height, ...parts) {
    const [w, h] = [width + 4, height + 4];
    const frame = { width: w, height: h, viewBox: `-2 -2 ${w} ${h}`, role: "img", "aria-label": caption };
    return make("div", { class: "drawing" }, make("p", {}, caption), make("svg", frame, ...parts));
  }

  const grid = (caption, rows, columns, size, cell) =>
    drawing(caption, columns * size[0], rows * size[1], cells(rows, columns, size, cell));

  // `start(data, view)` adds the controls, and gives the function that draws at a width.
  function define(name, start) {
    const body = document.querySelector(`#explore-${name} .explorer-body`);
    const controls = make("div", { class: "controls" });
    const status = make("p", { class: "status", role: "status" });
    const drawings = make("div", { class: "drawings" });
    body.replaceChildren(controls, status, drawings);
    let width = body.clientWidth;
    const view = {
      drawings,
      redraw: () => draw(Math.max(width, NARROWEST) - 6),
      control(name, values, first = values[0], changed = view.redraw) {
        const made = control(name, values, first, changed);
        controls.append(made.node);
        return made;
      },
      say(headline, rest, tone = "") {
        status.className = `status ${tone}`;
        status.replaceChildren(make("b", {}, headline), " ", rest);
      },
      show: (...parts) => drawings.replaceChildren(...parts),
    };
    const draw = start(Explorers.data[name], view);
    view.redraw();
    new ResizeObserver(() => {
      if (body.clientWidth === width) return;
      width = body.clientWidth;
      requestAnimationFrame(view.redraw);
    }).observe(body);
  }

  return { data: {}, DARK, cells, colours, count, define, drawing, grid, label, make, range, tint };
})();
