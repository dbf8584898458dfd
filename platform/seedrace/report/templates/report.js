// The page is complete without this. It adds copy buttons, and follows one config through every chart.
for (const button of document.querySelectorAll("button.copy")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

let followed;
let pinned;

function follow(config) {
  if (config === followed) return;
  followed = config;
  document.body.classList.toggle("following", Boolean(config));
  for (const element of document.querySelectorAll(".followed")) element.classList.remove("followed");
  for (const element of document.querySelectorAll(`[data-config="${config}"]`)) element.classList.add("followed");
}

const configAt = (event) => event.target.closest("[data-config]")?.dataset.config;

document.addEventListener("pointerover", (event) => follow(pinned ?? configAt(event)));
document.addEventListener("click", (event) => {
  pinned = configAt(event) === pinned ? undefined : configAt(event);
  follow(pinned);
});
