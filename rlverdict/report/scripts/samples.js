// The samples: the step that is picked, after the one before it.

(() => {
  const picker = document.getElementById("sample-step");
  if (!picker) return;
  const steps = [...document.querySelectorAll("details.step")];
  const [earlier, later] = ["earlier", "later"].map((name) => document.getElementById(`sample-${name}`));

  function pick(place) {
    picker.selectedIndex = place;
    [earlier.disabled, later.disabled] = [place === 0, place === steps.length - 1];
    steps.forEach((step, own) => {
      step.open = own === place || own === place - 1;
      step.hidden = !step.open;
    });
  }

  picker.addEventListener("change", () => pick(picker.selectedIndex));
  earlier.addEventListener("click", () => pick(picker.selectedIndex - 1));
  later.addEventListener("click", () => pick(picker.selectedIndex + 1));
  pick(picker.selectedIndex);
  picker.closest(".tools").hidden = false;
})();
