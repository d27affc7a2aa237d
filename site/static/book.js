"use strict";

// The theme keeps the menu where it was on the last page, even if this page is then out of sight.
addEventListener("load", () => {
  const entry = document.querySelector(".bd-docs-nav a.current");
  const menu = entry?.closest(".bd-sidebar-primary");
  const { top, bottom } = entry?.getBoundingClientRect() ?? {};
  if (menu && (top < 0 || bottom > innerHeight)) menu.scrollTop += top - innerHeight / 2;
});

// A click, or Enter, shows a picture at its own size.
for (const picture of document.querySelectorAll("article img")) {
  if (picture.closest("a")) continue;
  const enlarge = () => {
    const dialog = document.createElement("dialog");
    const copy = Object.assign(new Image(), { src: picture.src, alt: picture.alt });
    dialog.className = "enlarged";
    dialog.append(copy);
    dialog.addEventListener("click", () => dialog.close());
    dialog.addEventListener("keydown", (event) => event.key === "Escape" && dialog.close()); // The theme takes it.
    dialog.addEventListener("close", () => dialog.remove());
    document.body.append(dialog);
    dialog.showModal();
  };
  picture.tabIndex = 0;
  picture.addEventListener("click", enlarge);
  picture.addEventListener("keydown", (event) => event.key === "Enter" && enlarge());
}
