// cutecamp's JupyterLab extension. JupyterLab loads this file as it is: there is nothing to build.
// It acts only on the course's pages, and on notebooks that use the grader.
(() => {
  "use strict";

  const USES_GRADER = /%load_ext cutecamp\b|%%answer\b|\bcutecamp\.check\(/;
  const RECEIVE = '__import__("importlib").import_module("cutecamp.notebook.magics").receive()';
  const POLL_MS = 2000;
  const KINDS = { course: "Lesson", exercises: "Lab", solutions: "Solved" };
  const OF_A_DAY = /(?:^|\/)(course|exercises|solutions)\/day\d+\/\d[^/]*\.ipynb$/;
  const REFERENCE_PAGE = /(?:^|\/)course\/reference\/(?!cheat-sheet)[^/]+\.ipynb$/;
  const PICTURE = ".cutecamp-card img, .cutecamp-page .jp-OutputArea img";

  const textOf = (cell) => [cell.source].flat().join("");
  const resetOf = (cell) => cell.metadata?.cutecamp?.reset;
  const usesGrader = (model) => model.sharedModel.cells.some((c) => USES_GRADER.test(c.source));

  function cellsOf(model) {
    return model.sharedModel.cells.map((cell) => ({
      id: cell.getId(),
      cell_type: cell.cell_type,
      source: cell.getSource(),
      metadata: cell.getMetadata(),
    }));
  }

  /** A kernel answers requests in order, so it has the notebook before it runs the cell. */
  function sendScreen(panel, running) {
    const name = panel.context.path.split("/").pop();
    panel.sessionContext.session?.kernel?.requestExecute(
      { code: RECEIVE, silent: true, store_history: false, stop_on_error: false },
      true,
      { cutecamp: { name, running: running.model.id, cells: cellsOf(panel.model) } },
    );
  }

  /** Apply to the open notebook what changed between `base` and `disk`. No text is dropped. */
  function merge(model, base, disk) {
    const shared = model.sharedModel;
    const indexOf = (id) => shared.cells.findIndex((cell) => cell.getId() === id);
    const before = new Map(base.map((cell) => [cell.id, cell]));
    const mine = new Map(cellsOf(model).map((cell) => [cell.id, cell]));
    const isEdited = (id) => !before.has(id) || textOf(mine.get(id)) !== textOf(before.get(id));
    const setAside = (at, heading, text) => {
      if (text.trim()) shared.insertCell(at, { cell_type: "raw", source: `${heading}\n${text}` });
    };

    const onDisk = new Set(disk.map((cell) => cell.id));
    for (const id of before.keys()) {
      if (!onDisk.has(id) && mine.has(id) && !isEdited(id)) shared.deleteCell(indexOf(id));
    }
    let next = 0;
    for (const theirs of disk) {
      const old = before.get(theirs.id);
      const isReset = resetOf(theirs) !== undefined && resetOf(theirs) !== resetOf(old ?? {});
      const isChanged = !old || isReset || textOf(old) !== textOf(theirs);
      const at = indexOf(theirs.id);
      if (at < 0) {
        if (isChanged) shared.insertCell(next++, theirs);
        continue;
      }
      next = at + 1;
      const text = textOf(mine.get(theirs.id));
      const clashes = isChanged && isEdited(theirs.id) && text !== textOf(theirs);
      if (clashes && !isReset) {
        setAside(next, "# The saved file had this for the cell above:", textOf(theirs));
      } else if (isChanged) {
        shared.deleteCell(at);
        shared.insertCell(at, theirs);
        if (clashes) setAside(next, "# Your unsaved text, from before the reset:", text);
      } else if (theirs.metadata.nbgrader) {
        shared.cells[at].setMetadata("nbgrader", theirs.metadata.nbgrader);
      }
    }
  }

  /**
   * `cutecamp reset` and `cutecamp lab` change files that may be open. JupyterLab would offer only
   * to drop their changes or the learner's, so take theirs in, and always do so before a save.
   */
  function followFile(context, contents) {
    const { model } = context;
    const [load, save] = [model.fromJSON.bind(model), context.save.bind(context)];
    let base = cellsOf(model);
    let isMerging = false;
    let queue = Promise.resolve();
    const inTurn = (job) => (queue = queue.catch(() => {}).then(job));

    model.fromJSON = (disk) => {
      if (!isMerging) {
        load(disk);
        base = cellsOf(model);
        return;
      }
      const { dirty } = model;
      merge(model, base, disk.cells);
      base = disk.cells;
      model.dirty = dirty;
    };

    async function catchUp() {
      if (context.isDisposed || !usesGrader(model)) return;
      const { hash } = await contents.get(context.path, { content: false, hash: true });
      if (!hash || !context.contentsModel.hash || hash === context.contentsModel.hash) return;
      const { content } = await contents.get(context.path, { content: true });
      if (!content.cells.some(({ id }) => base.some((cell) => cell.id === id))) return;
      isMerging = true;
      await context.revert().finally(() => (isMerging = false));
    }
    // If the file can't be read, JupyterLab says so itself when it next saves.
    const tryToCatchUp = () => catchUp().catch(console.warn);

    context.save = () =>
      inTurn(async () => {
        await tryToCatchUp();
        const saved = cellsOf(model);
        await save();
        base = saved;
      });
    (async () => {
      while (!context.isDisposed) {
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        if (!document.hidden) await inTurn(tryToCatchUp);
      }
    })();
  }

  /** A kernel that is gone can't take down the progress bar of the check that it was running. */
  function clearUnfinishedCards(model) {
    for (const { outputs } of model.cells) {
      for (let n = 0; n < (outputs?.length ?? 0); n++) {
        if (!`${outputs.get(n).data["text/html"]}`.includes("cutecamp-working")) continue;
        const data = { "text/plain": "The check stopped with its kernel. Run it again." };
        outputs.set(n, { output_type: "display_data", data, metadata: {} });
      }
    }
  }

  function enlarge({ target }) {
    if (!target.matches?.(PICTURE)) return;
    const dialog = document.body.appendChild(document.createElement("dialog"));
    dialog.className = "cutecamp-enlarged";
    dialog.append(Object.assign(new Image(), { src: target.src, alt: target.alt }));
    dialog.onclick = () => dialog.close();
    dialog.onclose = () => dialog.remove();
    dialog.showModal();
  }

  /** A lab has its lesson's file name. A new label would rename the file, so a style adds a word. */
  function label(panel) {
    const kind = KINDS[panel.context.path.match(OF_A_DAY)?.[1]];
    if (!kind) return;
    panel.title.dataset = { ...panel.title.dataset, cutecamp: kind };
    panel.addClass("cutecamp-page");
  }

  /**
   * A notebook's search opens the source of each cell that matches, and these pages are for reading.
   * This one only paints: JupyterLab's plain search adds elements, which a code cell takes out again.
   */
  function searchAsRendered(registry, { SearchProvider, NotebookSearchProvider }) {
    class RenderedSearch extends SearchProvider {
      isReadOnly = true;
      ranges = [];
      current = null;

      get matchesCount() {
        return this.ranges.length;
      }
      get currentMatchIndex() {
        return this.current;
      }
      async startQuery(query) {
        this.ranges = [];
        const texts = document.createTreeWalker(this.widget.content.node, NodeFilter.SHOW_TEXT);
        for (let node; (node = texts.nextNode()); ) {
          if (!node.parentElement.closest(".jp-RenderedHTMLCommon, .jp-CodeCell .cm-line")) continue;
          for (const { 0: text, index } of node.data.matchAll(query)) {
            const range = new Range();
            range.setStart(node, index);
            range.setEnd(node, index + text.length);
            if (text) this.ranges.push(range);
          }
        }
        this.show(0);
      }
      show(index) {
        const count = this.ranges.length;
        this.current = count && index !== null ? (index + count) % count : null;
        const chosen = this.current === null ? [] : [this.ranges[this.current]];
        CSS.highlights.set("cutecamp-matches", new Highlight(...this.ranges));
        CSS.highlights.set("cutecamp-match", Object.assign(new Highlight(...chosen), { priority: 1 }));
        const element = chosen[0]?.startContainer.parentElement;
        element?.closest("details")?.setAttribute("open", "");
        element?.scrollIntoView({ block: "center" });
        this._stateChanged.emit();
      }
      async highlightNext() {
        this.show((this.current ?? -1) + 1);
      }
      async highlightPrevious() {
        this.show((this.current ?? 0) - 1);
      }
      async clearHighlight() {
        this.show(null);
      }
      async endQuery() {
        this.ranges = [];
        this.show(null);
      }
    }

    registry.add("jp-notebookSearchProvider", {
      isApplicable: NotebookSearchProvider.isApplicable,
      createNew: (panel, translator) =>
        REFERENCE_PAGE.test(panel.context.path) && CSS.highlights
          ? new RenderedSearch(panel)
          : NotebookSearchProvider.createNew(panel, translator),
    });
  }

  const STYLE = `
    ::highlight(cutecamp-matches) { background: #f0e442; color: black }
    ::highlight(cutecamp-match) { background: #e69f00; color: black }
    ${PICTURE} { cursor: zoom-in }
    ${Object.values(KINDS)
      .map((kind) => `[data-cutecamp="${kind}"] .lm-TabBar-tabLabel::before { content: "${kind} " }`)
      .join("\n")}
    .cutecamp-page .jupyter-widgets img {
      width: auto; max-width: 100%; max-height: max(100vh - 350px, 300px); align-self: start
    }
    .cutecamp-enlarged { cursor: zoom-out; border: none; background: white }
    .cutecamp-enlarged::backdrop { background: #0008 }`;

  function activate(classes, app, tracker, documents, searches) {
    const { NotebookActions } = classes;
    const panelOf = (notebook) =>
      tracker.find((panel) => panel.content === notebook && usesGrader(panel.model));

    NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
      const panel = panelOf(notebook);
      if (panel) sendScreen(panel, cell);
    });
    // What was graded is then also what `cutecamp check`, other notebooks and a hand-in read.
    NotebookActions.executed.connect((_, { notebook, cell }) => {
      const context = panelOf(notebook)?.context;
      const isCheck = cell.model?.type === "code" && cell.model.sharedModel.source.includes(".check(");
      if (isCheck && documents.autosave && context?.contentsModel.writable) {
        context.save().catch(console.warn);
      }
    });

    const seen = new WeakSet(); // Two views of one notebook share its context.
    const watch = async ({ context }) => {
      if (seen.has(context)) return;
      seen.add(context);
      await context.ready;
      if (!context.model.collaborative) followFile(context, app.serviceManager.contents);
      context.sessionContext.statusChanged.connect((_, status) => {
        if (/restarting|dead/.test(status)) clearUnfinishedCards(context.model);
      });
      context.sessionContext.kernelChanged.connect((_, { oldValue }) => {
        if (oldValue) clearUnfinishedCards(context.model);
      });
    };
    for (const prepare of [watch, label]) {
      tracker.forEach(prepare);
      tracker.widgetAdded.connect((_, panel) => prepare(panel));
    }
    // By then JupyterLab has registered its own search, which ours replaces.
    if (searches) app.started.then(() => searchAsRendered(searches, classes));

    document.addEventListener("click", enlarge);
    document.head.append(Object.assign(document.createElement("style"), { textContent: STYLE }));
  }

  // JupyterLab expects a module-federation container, and hands it its own packages in `init`.
  let packages;
  const imported = async (name) => (await Object.values(packages[name])[0].get())();
  (window._JUPYTERLAB ??= {}).cutecamp = {
    init: (scope) => void (packages = scope),
    async get() {
      const notebook = await imported("@jupyterlab/notebook");
      const search = await imported("@jupyterlab/documentsearch");
      const { IDocumentManager } = await imported("@jupyterlab/docmanager");
      const plugin = {
        id: "cutecamp:plugin",
        autoStart: true,
        requires: [notebook.INotebookTracker, IDocumentManager],
        optional: [search.ISearchProviderRegistry],
        activate: (...services) => activate({ ...notebook, ...search }, ...services),
      };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
