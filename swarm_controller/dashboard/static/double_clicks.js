// A double click on a button is one click, whatever has come under the pointer in between.
// A button with the class `repeats` takes each.

export function ignoreSecondClicks() {
  let onAButton = false;
  const filter = (event) => {
    if (event.detail < 2) onAButton = Boolean(event.target.closest?.("button:not(.repeats)"));
    else if (onAButton) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  for (const name of ["mousedown", "click"]) addEventListener(name, filter, { capture: true });
}
