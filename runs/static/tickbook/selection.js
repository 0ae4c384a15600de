// Handles a list's check boxes: selects all, shows the count, and enables the bulk actions if any is checked.
"use strict";
{
  const form = document.querySelector("[data-selection]");
  const all = form?.querySelector("[data-select-all]");
  if (all) {
    const boxes = [...form.querySelectorAll("[name=id]")];
    const update = () => {
      const count = boxes.filter((box) => box.checked).length;
      all.checked = count === boxes.length;
      all.indeterminate = count > 0 && !all.checked;
      form.querySelector("output").value = `${count || "None"} selected`;
      for (const button of form.querySelectorAll(".bulk button")) button.disabled = !count;
    };
    all.hidden = false;
    all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
    form.addEventListener("change", update);
    window.addEventListener("pageshow", update);
  }
}
