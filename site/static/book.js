// A click, or Enter, shows a picture at its own size.
"use strict";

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
